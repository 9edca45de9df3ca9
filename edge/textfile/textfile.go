// Package textfile reads the files that people edit, whichever editor saved
// them. It never waits for a device, and never reads without a bound.
//
// Except for Read's, its errors read on from the file's name.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"unicode/utf16"
)

// maxFileBytes leaves room for about 100,000 passwords.
const maxFileBytes = 16 << 20

// Read returns a file as UTF-8 with LF line ends.
func Read(path string) ([]byte, error) {
	text, err := ReadBytes(path)
	if err == nil {
		text, err = Decode(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return text, nil
}

// ReadBytes returns a regular file as it is.
func ReadBytes(path string) ([]byte, error) {
	// Without O_NONBLOCK, opening a FIFO or a serial port could wait for ever.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, explainRead(err)
	}
	defer func() { _ = f.Close() }()
	switch info, err := f.Stat(); {
	case err != nil:
		return nil, explainRead(err)
	case !info.Mode().IsRegular():
		return nil, errors.New("is a directory, a device or a pipe; name a regular file")
	case info.Size() > maxFileBytes:
		return nil, fmt.Errorf("is larger than %d MiB; check that it is the right file", maxFileBytes>>20)
	}
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes))
	if err != nil {
		return nil, explainRead(err)
	}
	return data, nil
}

func explainRead(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("does not exist; create it, or correct the path")
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("cannot be read by user id %d; change its owner or its mode", os.Geteuid())
	default:
		return fmt.Errorf("cannot be read (%w); check the path and the disk", errors.Unwrap(err))
	}
}

// Decode undoes what editors do to a text: UTF-16, byte-order marks, and
// CRLF or CR line ends.
func Decode(data []byte) ([]byte, error) {
	if order := utf16Order(data); order != nil {
		if len(data)%2 != 0 {
			return nil, errors.New("is UTF-16 that stops in the middle of a character; save it again, as UTF-8")
		}
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		data = []byte(string(utf16.Decode(units)))
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("has zero bytes in it, as after a power cut while saving; restore it, or save it as UTF-8 text")
	}
	// Files that were joined with cat have a mark at the start of each piece.
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	for _, end := range []string{"\r\n", "\r", "\n\uFEFF"} {
		data = bytes.ReplaceAll(data, []byte(end), []byte("\n"))
	}
	return data, nil
}

// utf16Order tells UTF-16 by its mark, or by the zero half of a first
// character that is ASCII. It returns nil for anything else.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case data[0] == 0xFF && data[1] == 0xFE, data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case data[0] == 0xFE && data[1] == 0xFF, data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	default:
		return nil
	}
}

// DecodePEM is Decode for a file that must have a block of the given kind, and
// not be cut short.
func DecodePEM(data []byte, kind string) ([]byte, error) {
	text, _ := Decode(data) // what is not text has no block either
	switch {
	case !bytes.Contains(text, []byte(kind+"-----")):
		return nil, fmt.Errorf("has no %s in PEM form; check the path, or convert it with openssl", strings.ToLower(kind))
	case bytes.Count(text, []byte("-----BEGIN")) != bytes.Count(text, []byte("-----END")):
		return nil, errors.New("is cut short; copy it again")
	default:
		return text, nil
	}
}
