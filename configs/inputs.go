package configs

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// maxFileBytes leaves room for about 100,000 passwords.
const maxFileBytes = 16 << 20

var errEmpty = errors.New("is empty, as after a save that did not finish; restore it or, if it is meant to be, put a # comment in it")

// Inputs records what each file held, and each include pattern matched, when a
// config was loaded. A file that could not be read is recorded too.
type Inputs map[input]digest

type input struct {
	path   string
	isGlob bool
}

type digest [sha256.Size]byte

// Changed says whether the files differ now from what was recorded.
func (in Inputs) Changed() bool { return !maps.Equal(in, in.current()) }

// Agrees says whether the two records hold the same for every file in both.
func (in Inputs) Agrees(other Inputs) bool {
	for key, sum := range in {
		if otherSum, ok := other[key]; ok && otherSum != sum {
			return false
		}
	}
	return true
}

// With returns both records as one. Where they differ, newer counts.
func (in Inputs) With(newer Inputs) Inputs {
	both := Inputs{}
	maps.Copy(both, in)
	maps.Copy(both, newer)
	return both
}

// current records the same files as they are now.
func (in Inputs) current() Inputs {
	now := make(Inputs, len(in))
	for key := range in {
		if key.isGlob {
			now.glob(key.path)
		} else {
			_, _ = now.read(key.path) // a failure is part of the record
		}
	}
	return now
}

func (in Inputs) glob(pattern string) []string {
	paths, _ := filepath.Glob(pattern) // the pattern has been checked
	paths = matching(pattern, paths)
	in[input{path: pattern, isGlob: true}] = sha256.Sum256([]byte(strings.Join(paths, "\x00")))
	return paths
}

// read returns a file's bytes. Its error reads on from the file's name.
func (in Inputs) read(path string) ([]byte, error) {
	data, err := readRegular(path)
	if err != nil {
		in[input{path: path}] = sha256.Sum256([]byte(err.Error()))
		return nil, err
	}
	in[input{path: path}] = sha256.Sum256(data)
	return data, nil
}

// readText is read for a file that people edit. It distrusts an empty one,
// which is what a save looks like halfway.
func (in Inputs) readText(path string) ([]byte, error) {
	data, err := in.read(path)
	if err != nil {
		return nil, err
	}
	text, err := decodeText(data)
	if err == nil && len(bytes.TrimSpace(text)) == 0 {
		return nil, errEmpty
	}
	return text, err
}

// ReadText returns a file as UTF-8 with LF line ends, whichever editor saved it.
func ReadText(path string) ([]byte, error) {
	text, err := readRegular(path)
	if err == nil {
		text, err = decodeText(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return text, nil
}

func readRegular(path string) ([]byte, error) {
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
