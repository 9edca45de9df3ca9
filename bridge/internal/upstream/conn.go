// Package upstream is one MQTT connection to another broker: dialling, the
// handshake, keep-alives and the bytes that they cost.
package upstream

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

const (
	// congestedBytes is how much may wait behind the write in progress, and so
	// how much can be ahead of an urgent message.
	congestedBytes = 16 << 10
	// readChunkBytes is how much of a large packet counts as a sign of life.
	readChunkBytes = 16 << 10
	// controlBytesMax bounds a packet other than PUBLISH.
	controlBytesMax = 128 << 10
	// AliasBytes is the most that Alias adds to a packet.
	AliasBytes           = 5
	aliasesMax           = 1024
	aliasedTopicBytesMax = 256
)

// A Conn is a stream of MQTT packets. One goroutine calls Run. Another owns all
// the rest, none of which waits for the network.
type Conn struct {
	Dialect
	Connack   mqtt.Connack
	KeepAlive time.Duration // as it was agreed
	// Provisional says that a better dialect was only hung up on, not refused.
	Provisional bool
	// Resumed says that the TLS session was, which spares the certificates.
	Resumed bool
	// Close never waits for the peer, and may be called from any goroutine.
	Close func()
	// Written signals the end of a write. Recycle must follow.
	Written chan struct{}
	Replies chan Reply

	stream io.ReadWriter
	reader *bufio.Reader
	opened time.Time
	// When anything last arrived, and when a piece of a large packet did, as
	// time since opened.
	heard, heardBulk atomic.Int64

	out, spare []byte
	writing    []byte // with the writer, or nil
	writes     chan []byte
	aliases    map[string]uint16

	lastWrite, pingedAt time.Time
	pings, pongs        uint64
}

// A Reply is an acknowledgement, a PINGRESP, or the error that has ended the reading.
type Reply struct {
	mqtt.Ack
	Err error
}

// NewConn returns a Conn on which nothing has been said yet.
func NewConn(stream io.ReadWriter, closeStream func()) *Conn {
	return &Conn{
		Close: sync.OnceFunc(closeStream), Written: make(chan struct{}, 1), Replies: make(chan Reply, 64),
		stream: stream, reader: bufio.NewReader(stream), opened: time.Now(), writes: make(chan []byte, 1), aliases: map[string]uint16{},
	}
}

// Run reads and writes until ctx has ended and the Conn is closed. Each PUBLISH goes
// to receive, on the reader's goroutine, and all else to Replies.
func (c *Conn) Run(ctx context.Context, publishBytesMax int, receive func(context.Context, mqtt.Header, []byte) error) {
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() { c.writeLoop(ctx) })
	for failed := false; !failed; {
		var ack mqtt.Ack
		h, body, err := c.Read(publishBytesMax)
		switch {
		case err != nil:
		case h.Type != mqtt.TypePublish:
			ack, err = c.decodeReply(h, body)
		default:
			if err = receive(ctx, h, body); err == nil {
				continue
			}
		}
		select {
		case c.Replies <- Reply{ack, err}:
			failed = err != nil
		case <-ctx.Done():
			return
		}
	}
}

func (c *Conn) decodeReply(h mqtt.Header, body []byte) (ack mqtt.Ack, err error) {
	switch ack.Type = h.Type; h.Type {
	case mqtt.TypePingresp:
	case mqtt.TypePuback, mqtt.TypePubrel:
		err = ack.Decode(c.Version, h, body)
	case mqtt.TypeSuback, mqtt.TypeUnsuback:
		var list mqtt.Suback
		err = list.Decode(c.Version, h, body)
		ack.PacketID, ack.Reason = list.PacketID, append(list.Reasons, mqtt.Success)[0]
	case mqtt.TypeDisconnect:
		var bye mqtt.Disconnect
		if err = bye.Decode(c.Version, h, body); err == nil {
			return ack, &Refusal{In: h.Type, Reason: bye.Reason, Detail: bye.ReasonString}
		}
	default:
		err = errors.New("it has no place here")
	}
	if err != nil {
		err = fmt.Errorf("the upstream sent a bad %v: %w", h.Type, err)
	}
	return ack, err
}

// Read returns the next packet. Of a PUBLISH longer than publishBytesMax it
// keeps only enough to reach the packet id.
func (c *Conn) Read(publishBytesMax int) (mqtt.Header, []byte, error) {
	h, err := c.readHeader()
	if err != nil {
		return h, nil, err
	}
	keep := h.Length
	if h.Type != mqtt.TypePublish || h.Length > publishBytesMax {
		keep = min(keep, controlBytesMax)
	}
	body := make([]byte, keep)
	var n int
	for done := 0; done < h.Length && err == nil; done += n {
		if done < keep {
			n, err = io.ReadFull(c.reader, body[done:min(keep, done+readChunkBytes)])
		} else {
			n, err = c.reader.Discard(min(h.Length-done, readChunkBytes))
		}
		if c.stamp(&c.heard); h.Length > readChunkBytes {
			c.stamp(&c.heardBulk)
		}
	}
	return h, body, err
}

func (c *Conn) readHeader() (mqtt.Header, error) {
	for n := 2; ; n++ {
		data, err := c.reader.Peek(n)
		if err != nil {
			return mqtt.Header{}, err
		}
		h, complete, err := mqtt.ParseHeader(data)
		if complete && err == nil {
			c.stamp(&c.heard)
			_, err = c.reader.Discard(h.Size)
		}
		if complete || err != nil {
			return h, err
		}
	}
}

func (c *Conn) stamp(at *atomic.Int64) { at.Store(int64(time.Since(c.opened))) }

// Heard returns when anything last arrived.
func (c *Conn) Heard() time.Time { return c.opened.Add(time.Duration(c.heard.Load())) }

// HeardBulk returns when a piece of a large packet last arrived.
func (c *Conn) HeardBulk() time.Time { return c.opened.Add(time.Duration(c.heardBulk.Load())) }

// writeLoop writes until ctx ends. It leaves a failure for the reader to
// report, which first gets to see what the upstream said before it hung up.
func (c *Conn) writeLoop(ctx context.Context) {
	for {
		select {
		case data := <-c.writes:
			if _, err := c.stream.Write(data); err != nil {
				return
			}
			c.Written <- struct{}{}
		case <-ctx.Done():
			return
		}
	}
}

// A Packet is anything that can be sent.
type Packet interface {
	Append(dst []byte, v mqtt.Version) []byte
}

// Send adds a packet to the next Flush.
func (c *Conn) Send(p Packet) { c.out = p.Append(c.out, c.Version) }

// Alias shortens a packet that is about to be sent, if the upstream takes topic
// aliases. The first topics keep theirs, as taking turns would cost more than it saves.
func (c *Conn) Alias(p *mqtt.Publish) {
	if p.TopicAlias = c.aliases[string(p.Topic)]; p.TopicAlias != 0 {
		p.Topic = nil
	} else if len(c.aliases) < min(int(c.Connack.TopicAliasMaximum), aliasesMax) && len(p.Topic) > 3 && len(p.Topic) <= aliasedTopicBytesMax {
		p.TopicAlias = uint16(len(c.aliases) + 1)
		c.aliases[string(p.Topic)] = p.TopicAlias
	}
}

// Flush hands what has been sent to the writer, if that is idle.
func (c *Conn) Flush(now time.Time) bool {
	if c.writing != nil || len(c.out) == 0 {
		return false
	}
	c.writing, c.out, c.spare, c.lastWrite = c.out, c.spare, nil, now
	c.writes <- c.writing
	return true
}

// Recycle takes back the writer's buffer.
func (c *Conn) Recycle() {
	if cap(c.writing) <= 4*congestedBytes {
		c.spare = c.writing[:0]
	}
	c.writing = nil
}

// Congested reports whether enough is waiting for the writer.
func (c *Conn) Congested() bool { return len(c.out) >= congestedBytes }

// Unwritten returns the bytes that the meter has yet to see.
func (c *Conn) Unwritten() int { return len(c.out) + len(c.writing) }

// Drain writes all that has been sent, giving up after a while.
func (c *Conn) Drain(limit time.Duration) {
	timeout := time.After(limit)
	for c.Flush(time.Now()); c.writing != nil; c.Flush(time.Now()) {
		select {
		case <-c.Written:
			c.Recycle()
		case <-timeout:
			return
		}
	}
}

// Ping sends a PINGREQ, and returns its number for Answered.
func (c *Conn) Ping(now time.Time) uint64 {
	c.out = mqtt.AppendPing(c.out, mqtt.TypePingreq)
	c.pings++
	c.pingedAt = now
	return c.pings
}

// Pong counts a PINGRESP.
func (c *Conn) Pong() { c.pongs = min(c.pongs+1, c.pings) }

// Answered reports whether a ping has been sent and answered.
func (c *Conn) Answered(ping uint64) bool { return ping != 0 && c.pongs >= ping }

// Pinged returns when the last ping was sent, and whether it is still unanswered.
func (c *Conn) Pinged() (at time.Time, waiting bool) { return c.pingedAt, c.pings > c.pongs }

// PingDue returns when either direction will have been silent for the
// keep-alive. An answer that is awaited anyway tests the way back as well as a ping.
func (c *Conn) PingDue(now time.Time, awaited bool) time.Time {
	last := c.lastWrite
	if len(c.out) > 0 {
		last = now
	}
	if heard := c.Heard(); !awaited && heard.Before(last) {
		last = heard
	}
	return last.Add(c.KeepAlive)
}
