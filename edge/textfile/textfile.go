// Package textfile reads the files that people edit, whichever editor saved
// them. It never waits for a device, and never reads without a bound.
//
// Except for Read's, its errors read on from the file's name.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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

// Host is this machine's files, from the root.
var Host fs.FS = host{}

type host struct{}

// Open does not wait, as it could for ever on a FIFO or a serial port.
func (host) Open(name string) (fs.File, error) {
	return os.OpenFile("/"+name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
}

func (host) Stat(name string) (fs.FileInfo, error)  { return os.Stat("/" + name) }
func (host) Lstat(name string) (fs.FileInfo, error) { return os.Lstat("/" + name) }
func (host) ReadLink(name string) (string, error)   { return os.Readlink("/" + name) }

// Name turns an absolute path into its name in an fs.FS such as Host.
func Name(path string) string { return strings.TrimPrefix(path, "/") }

// ReadBytes returns a regular file as it is.
func ReadBytes(path string) ([]byte, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, explainRead(err)
	}
	return ReadFS(Host, path)
}

// ReadFS is ReadBytes for an absolute path under root.
func ReadFS(root fs.FS, path string) ([]byte, error) {
	f, err := root.Open(Name(path))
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

// Decode reads UTF-8, or UTF-16 by its byte-order mark, and gives every line an LF end.
func Decode(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("cannot be decoded (%w); save it again, as UTF-8", err)
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("has zero bytes in it, as after a power cut while saving; restore it, or save it as UTF-8 text")
	}
	// Files that were joined with cat have a mark at the start of each piece.
	for _, end := range []string{"\r\n", "\r", "\n\uFEFF"} {
		data = bytes.ReplaceAll(data, []byte(end), []byte("\n"))
	}
	return data, nil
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
