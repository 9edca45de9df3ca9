// Package mosquittodb loads what Mosquitto saved in its mosquitto.db into a
// stopped store.
//
// The file is a header and then chunks: the messages, each client followed by
// its queue, the subscriptions, and the retained values. The last three refer to
// messages by id. Nothing has a checksum, so every length and value is checked.
// Messages are read one at a time, by way of an index on disk.
package mosquittodb

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

const (
	magic            = "\x00\xb5\x00mosquitto db"
	sqliteMagic      = "SQLite format 3"
	headerBytes      = len(magic) + 8
	chunkHeaderBytes = 8
	// Versions 5 and 6 differ only in a client's fixed part.
	oldestVersion, newestVersion = 5, 6
	// smallChunkBytes bounds all but a message: two strings, and little else.
	smallChunkBytes = 2<<16 + 64
)

type chunkType uint32

const (
	anyChunk chunkType = iota // for scan, which then reads no bodies
	configChunk
	messageChunk
	entryChunk
	retainedChunk
	subscriptionChunk
	clientChunk
)

// File is an open mosquitto.db.
type File struct {
	name    string
	data    *io.SectionReader
	version uint32
}

// Recognize reports whether a file that starts so is meant for a database, and not for a config.
func Recognize(start []byte) bool {
	return bytes.HasPrefix(start, []byte(magic[:2])) || bytes.HasPrefix(start, []byte(sqliteMagic))
}

// Open reads the header of data. The name is for messages.
func Open(name string, data *io.SectionReader) (*File, error) {
	f := &File{name: name, data: data}
	header := make([]byte, headerBytes)
	n, err := data.ReadAt(header, 0)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.HasPrefix(header, []byte(sqliteMagic)):
		return nil, fmt.Errorf("%s is an SQLite database; Limpet reads the mosquitto.db that 'persistence true' writes", name)
	case !bytes.HasPrefix([]byte(magic), header[:min(n, len(magic))]):
		return nil, fmt.Errorf("%s is not a Mosquitto database; name the mosquitto.db in Mosquitto's persistence_location", name)
	case n < headerBytes:
		return nil, f.cut()
	}
	switch f.version = binary.BigEndian.Uint32(header[headerBytes-4:]); {
	case f.version < oldestVersion:
		return nil, fmt.Errorf("%s has database version %d, from before Mosquitto 1.6; start and stop a later Mosquitto on it, which converts it", name, f.version)
	case f.version > newestVersion:
		return nil, fmt.Errorf("%s has database version %d, and this limpet reads up to %d; upgrade limpet", name, f.version, newestVersion)
	}
	return f, nil
}

func (f *File) cut() error {
	return fmt.Errorf("%s is cut short at byte %d; stop Mosquitto, and copy the file again", f.name, f.data.Size())
}

func (f *File) damaged(offset int64, cause error) error {
	return fmt.Errorf("%s is damaged at byte %d: %w; stop Mosquitto, and copy the file again", f.name, offset, cause)
}

// A chunk is one record. Of a message, body has only the fixed part.
type chunk struct {
	kind   chunkType
	offset int64
	body   []byte
}

// scan visits the chunks of one type, in order. A body lasts until visit returns.
// It passes over the others, also of unknown types, and fails if any is cut short.
func (f *File) scan(kind chunkType, visit func(chunk) error) error {
	offset := int64(headerBytes)
	in := bufio.NewReaderSize(io.NewSectionReader(f.data, offset, f.data.Size()-offset), smallChunkBytes)
	for offset < f.data.Size() {
		header, err := in.Peek(chunkHeaderBytes)
		if errors.Is(err, io.EOF) {
			return f.cut()
		} else if err != nil {
			return err
		}
		found, length := chunkType(binary.BigEndian.Uint32(header)), int64(binary.BigEndian.Uint32(header[4:]))
		end := offset + chunkHeaderBytes + length
		switch {
		case found == 0: // as in the zeros that a power cut leaves
			return f.damaged(offset, errors.New("a record has no type"))
		case end > f.data.Size():
			return f.cut()
		case kind == anyChunk:
			if err := visit(chunk{kind: found, offset: offset}); err != nil {
				return err
			}
		case found == kind:
			if err := f.visit(in, chunk{kind: kind, offset: offset}, length, visit); err != nil {
				return err
			}
		}
		if end-offset <= int64(in.Buffered()) {
			_, _ = in.Discard(int(end - offset)) // It is all in the buffer.
		} else {
			in.Reset(io.NewSectionReader(f.data, end, f.data.Size()-end))
		}
		offset = end
	}
	return nil
}

func (f *File) visit(in *bufio.Reader, c chunk, length int64, visit func(chunk) error) error {
	if c.kind == messageChunk {
		length = min(length, messageFixedBytes)
	}
	if chunkHeaderBytes+length > smallChunkBytes {
		return f.damaged(c.offset, errLength)
	}
	whole, err := in.Peek(chunkHeaderBytes + int(length))
	if err != nil {
		return err
	}
	c.body = whole[chunkHeaderBytes:]
	return visit(c)
}

// each is scan for records that decode from one chunk.
func each[T any](f *File, kind chunkType, decode func(*fields) T, visit func(T) error) error {
	return f.scan(kind, func(c chunk) error {
		in := fields{rest: c.body}
		record := decode(&in)
		if in.err != nil {
			return f.damaged(c.offset, in.err)
		}
		return visit(record)
	})
}

func (f *File) clients(visit func(client) error) error {
	if f.version == oldestVersion {
		return each(f, clientChunk, (*fields).clientV5, visit)
	}
	return each(f, clientChunk, (*fields).clientV6, visit)
}

// message reads the message whose chunk starts at offset. Past limit, it leaves
// out the payload and the properties.
func (f *File) message(offset, limit int64) (message, error) {
	start := make([]byte, chunkHeaderBytes+messageFixedBytes)
	if _, err := f.data.ReadAt(start, offset); err != nil {
		return message{}, f.damaged(offset, err)
	}
	length := int64(binary.BigEndian.Uint32(start[4:]))
	in := fields{rest: start[chunkHeaderBytes:]}
	head := in.messageHead()
	rest := length - messageFixedBytes
	if rest < head.namesBytes()+head.payloadBytes {
		return message{}, f.damaged(offset, errLength)
	}
	m := message{messageHead: head, size: rest - int64(head.clientBytes+head.userBytes)}
	whole := m.size <= limit
	if !whole {
		rest = head.namesBytes()
	}
	in.rest = make([]byte, rest)
	if _, err := f.data.ReadAt(in.rest, offset+int64(len(start))); err != nil && rest > 0 {
		return message{}, f.damaged(offset, err)
	}
	in.messageNames(&m)
	if whole {
		in.messageContent(&m)
	}
	if in.err != nil {
		return message{}, f.damaged(offset, in.err)
	}
	return m, nil
}
