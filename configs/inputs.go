package configs

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io/fs"
	"maps"
	"slices"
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

// Changed says whether this machine's files differ now from what was recorded.
func (in Inputs) Changed() bool { return !maps.Equal(in, in.current()) }

// Files lists the paths that were read, or looked for.
func (in Inputs) Files() (paths []string) {
	for key := range in {
		if !key.isGlob {
			paths = append(paths, key.path)
		}
	}
	slices.Sort(paths)
	return paths
}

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
			now.glob(textfile.Host, key.path)
		} else {
			_, _ = now.read(textfile.Host, key.path) // a failure is part of the record
		}
	}
	return now
}

func (in Inputs) glob(root fs.FS, pattern string) []string {
	paths, _ := fs.Glob(root, textfile.Name(pattern)) // the pattern has been checked
	for i := range paths {
		paths[i] = "/" + paths[i]
	}
	paths = matching(pattern, paths)
	in[input{path: pattern, isGlob: true}] = sha256.Sum256([]byte(strings.Join(paths, "\x00")))
	return paths
}

// read returns a file's bytes. Its error reads on from the file's name.
func (in Inputs) read(root fs.FS, path string) ([]byte, error) {
	data, err := textfile.ReadFS(root, path)
	if err != nil {
		in[input{path: path}] = sha256.Sum256([]byte(err.Error()))
		return nil, err
	}
	in[input{path: path}] = sha256.Sum256(data)
	return data, nil
}

// readText is read for a file that people edit. It distrusts an empty one,
// which is what a save looks like halfway.
func (in Inputs) readText(root fs.FS, path string) ([]byte, error) {
	data, err := in.read(root, path)
	if err != nil {
		return nil, err
	}
	text, err := textfile.Decode(data)
	if err == nil && len(bytes.TrimSpace(text)) == 0 {
		return nil, errEmpty
	}
	return text, err
}
