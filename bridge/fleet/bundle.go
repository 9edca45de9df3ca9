package fleet

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/limpet-mqtt/limpet/wal/atomicfile"
)

const (
	bundleBytesMax = 2 << 20 // as JSON
	bundleFilesMax = 256
)

// A Bundle is a config with the files that travel with it.
type Bundle struct {
	Main string `json:"main"`
	// Files is by name, relative to Main's directory.
	Files map[string][]byte `json:"files"`
}

func (b Bundle) encode() ([]byte, error) {
	text, err := json.Marshal(b)
	if err != nil {
		return nil, err
	}
	if len(text) > bundleBytesMax || len(b.Files) > bundleFilesMax {
		return nil, fmt.Errorf("it has over %d files or about 1.5 MiB; leave large files on the gateways", bundleFilesMax)
	}
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err = w.Write(text)
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}

func decodeBundle(body []byte) (b Bundle, _ error) {
	r, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil || json.NewDecoder(io.LimitReader(r, bundleBytesMax)).Decode(&b) != nil {
		return Bundle{}, errMalformed
	}
	_, hasMain := b.Files[b.Main]
	escapes := func(name string) bool { return !fs.ValidPath(name) }
	if !hasMain || len(b.Files) > bundleFilesMax || slices.ContainsFunc(slices.Collect(maps.Keys(b.Files)), escapes) {
		return Bundle{}, errMalformed
	}
	return b, nil
}

// A Push is a Bundle in the data directory. Each file is stored under the hash
// of its contents. So no name in a push decides where anything is written, and
// a file that has not changed keeps its path, which spares a reconnection.
type Push struct {
	Serial int64  `json:"serial"`
	Main   string `json:"main"`
	// Files has the hashes by name.
	Files map[string]string `json:"files"`
	// Local is what the gateway's own config was when this came.
	Local
}

// Local sums up a gateway's own config, so that an edit can be noticed.
type Local struct {
	Digest string `json:"local"`
	// Access has the digests of its password and ACL files, by path.
	Access map[string]string `json:"local_access,omitempty"`
}

func hashOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func filesDir(dataDir string) string { return filepath.Join(dataDir, folder, "files") }

// Path returns where the file of that name is stored.
func (p *Push) Path(dataDir, name string) string {
	return filepath.Join(filesDir(dataDir), p.Files[name])
}

// Read returns a file as it was pushed.
func (p *Push) Read(dataDir, name string) ([]byte, error) {
	data, err := os.ReadFile(p.Path(dataDir, name))
	if err != nil || hashOf(data) != p.Files[name] {
		return nil, fmt.Errorf("the stored copy of %s is missing or damaged; push the config again", name)
	}
	return data, nil
}

func (p *Push) sameFiles(other *Push) bool {
	return other != nil && p.Main == other.Main && maps.Equal(p.Files, other.Files)
}

// unpack stores the files that are not there yet.
func (b Bundle) unpack(dataDir string, serial int64) (*Push, error) {
	if err := atomicfile.MakeDir(filesDir(dataDir)); err != nil {
		return nil, err
	}
	p := &Push{Serial: serial, Main: b.Main, Files: map[string]string{}}
	for name, data := range b.Files {
		p.Files[name] = hashOf(data)
		if _, err := p.Read(dataDir, name); err == nil {
			continue
		}
		if err := atomicfile.Replace(p.Path(dataDir, name), data); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// removeFilesBut deletes what kept, which may be nil, does not use.
func removeFilesBut(dataDir string, kept *Push) {
	var used []string
	if kept != nil {
		used = slices.Collect(maps.Values(kept.Files))
	}
	entries, _ := os.ReadDir(filesDir(dataDir)) // What stays goes after the next push.
	for _, entry := range entries {
		if !slices.Contains(used, entry.Name()) {
			_ = os.Remove(filepath.Join(filesDir(dataDir), entry.Name()))
		}
	}
}
