package configs

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"maps"
	"path/filepath"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/textfile"
)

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
	data, err := textfile.ReadBytes(path)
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
	text, err := textfile.Decode(data)
	if err == nil && len(bytes.TrimSpace(text)) == 0 {
		return nil, errEmpty
	}
	return text, err
}
