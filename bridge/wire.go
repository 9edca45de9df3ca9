package bridge

import (
	"bufio"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

const (
	// writeBatchBytes is how much may wait behind the write in progress, and so
	// how much can be ahead of an urgent message.
	writeBatchBytes = 16 << 10
	// readChunkBytes is how much of a large packet counts as a sign of life.
	readChunkBytes = 16 << 10
)

// A wire is a stream of MQTT packets. One goroutine reads it; another appends
// to out and calls flush, which never blocks.
type wire struct {
	stream io.ReadWriter
	close  func()
	opened time.Time

	reader *bufio.Reader
	// When anything last arrived, and when a piece of a large packet did, as
	// time since opened.
	heard, heardBulk atomic.Int64

	out     []byte
	writing []byte // with the writer, or nil
	spare   []byte
	batches chan []byte
	written chan struct{}
}

func newWire(stream io.ReadWriter, closeStream func()) *wire {
	return &wire{
		stream: stream, close: sync.OnceFunc(closeStream), opened: time.Now(),
		reader:  bufio.NewReader(stream),
		batches: make(chan []byte, 1), written: make(chan struct{}, 1),
	}
}

func (w *wire) readHeader() (mqtt.Header, error) {
	for n := 2; ; n++ {
		data, err := w.reader.Peek(n)
		if err != nil {
			return mqtt.Header{}, err
		}
		h, complete, err := mqtt.ParseHeader(data)
		if err != nil {
			return h, err
		}
		if complete {
			w.stamp(&w.heard)
			_, err = w.reader.Discard(h.Size)
			return h, err
		}
	}
}

// readBody reads a body of length bytes, and returns up to keep of them.
func (w *wire) readBody(length, keep int) ([]byte, error) {
	body := make([]byte, min(length, keep))
	for done := 0; done < length; {
		var n int
		var err error
		if done < len(body) {
			n, err = io.ReadFull(w.reader, body[done:min(len(body), done+readChunkBytes)])
		} else {
			n, err = w.reader.Discard(min(length-done, readChunkBytes))
		}
		if err != nil {
			return nil, err
		}
		done += n
		if length > readChunkBytes {
			w.stamp(&w.heard)
			w.stamp(&w.heardBulk)
		}
	}
	return body, nil
}

func (w *wire) stamp(at *atomic.Int64)          { at.Store(int64(time.Since(w.opened))) }
func (w *wire) when(at *atomic.Int64) time.Time { return w.opened.Add(time.Duration(at.Load())) }

// writeBatches is the writer. It leaves a failure for the reader to report,
// which first gets to see what the upstream said before it hung up.
func (w *wire) writeBatches() {
	for batch := range w.batches {
		if _, err := w.stream.Write(batch); err != nil {
			return
		}
		w.written <- struct{}{}
	}
}

// flush hands what has been appended to the writer, if that is idle.
func (w *wire) flush() bool {
	if w.writing != nil || len(w.out) == 0 {
		return false
	}
	w.writing, w.out, w.spare = w.out, w.spare, nil
	w.batches <- w.writing
	return true
}

// recycle follows each signal on written.
func (w *wire) recycle() {
	if cap(w.writing) <= 4*writeBatchBytes {
		w.spare = w.writing[:0]
	}
	w.writing = nil
}

func (w *wire) congested() bool { return len(w.out) >= writeBatchBytes }
func (w *wire) unwritten() int  { return len(w.out) + len(w.writing) }

// drain writes all that has been appended, giving up after a while.
func (w *wire) drain(patience time.Duration) {
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	for w.flush(); w.writing != nil; w.flush() {
		select {
		case <-w.written:
			w.recycle()
		case <-timeout.C:
			return
		}
	}
}
