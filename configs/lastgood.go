package configs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/limpet-mqtt/limpet/wal/atomicfile"
)

// lastGoodName is the file in the data directory that keeps the last config that worked.
const lastGoodName = "last-good-config.json"

// lastGood holds only the TOML files. The files that they name are always read
// as they are today, so that a revoked password never comes back.
type lastGood struct {
	Main  string            `json:"main"`
	Files map[string]string `json:"files"`
}

// SaveAsLastGood keeps a private copy of c in its data directory, and a note of
// where that is. It writes nothing if both are up to date.
func (c *Config) SaveAsLastGood(source Source) error {
	if c.Path == "" {
		return nil
	}
	data, err := json.MarshalIndent(lastGood{Main: c.Path, Files: c.texts}, "", "  ")
	if err != nil {
		return err
	}
	path := filepath.Join(c.Storage.Dir, lastGoodName)
	if err := replaceIfChanged(path, append(data, '\n')); err != nil {
		_ = os.Remove(path) // an older copy may name passwords that have been given up
		return err
	}
	if source.DataDir != "" {
		return nil
	}
	return noteDataDir(c.Path, c.Storage.Dir)
}

func replaceIfChanged(path string, data []byte) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, data) {
		return nil
	}
	return atomicfile.Replace(path, data)
}

// LoadLastGood loads the copy that SaveAsLastGood kept of source's config.
//
// A gateway has to start on whatever is left, so a named file that is broken
// costs only what depends on it: a listener is left out or admits nobody, and
// a bridge spools without connecting. The config's Warnings say so.
func LoadLastGood(source Source) (*Config, error) {
	for _, dir := range source.lastGoodDirs() {
		var saved lastGood
		data, err := os.ReadFile(filepath.Join(dir, lastGoodName))
		if err != nil || json.Unmarshal(data, &saved) != nil || saved.Main != source.Path() || saved.Files == nil {
			continue
		}
		l := newLoader(source)
		l.saved = saved.Files
		if !l.decode() || len(l.problems) > 0 {
			return nil, l.refusal()
		}
		l.config.Storage.Dir = dir
		l.check()
		if !l.leaveOutBroken() {
			return nil, l.refusal()
		}
		return l.config, nil
	}
	return nil, errors.New("no copy of a config that worked")
}

// lastGoodDirs puts first the directory in which the config last ran. Any other
// has a copy only if that one was moved there, or from some earlier time.
func (s Source) lastGoodDirs() []string {
	dirs := s.DataDirs()
	if noted := notedDataDir(s.Path()); noted != "" && s.DataDir == "" {
		return []string{noted, dirs[0]}
	}
	return dirs
}

// leaveOutBroken returns false if there is a problem that it cannot leave out.
func (l *loader) leaveOutBroken() bool {
	c, broken := l.config, map[string]bool{}
	for key := range l.failed {
		table, name, _ := strings.Cut(key, ".")
		switch kind, _, _ := strings.Cut(table, "["); kind {
		case "listener":
			// With a broken access file it stays, and opens when the file is mended.
			broken[table] = broken[table] || name != "password_file" && name != "acl_file"
		case "bridge":
			// With a broken file it stays and spools, and connects when the file is mended.
			broken[table] = broken[table] || !strings.HasSuffix(name, "_file")
		case "serial", "admin", "auth", "fleet":
			broken[table] = true
		default:
			return false
		}
	}
	c.Listeners = without(c.Listeners, "listener", broken)
	c.Bridges = without(c.Bridges, "bridge", broken)
	c.Serials = without(c.Serials, "serial", broken)
	if broken["admin"] {
		c.Admin = Admin{}
	}
	for _, p := range l.problems {
		p.Message += " (what depends on it is off until then)"
		c.Warnings = append(c.Warnings, p)
	}
	return true
}

func without[T any](blocks []T, kind string, broken map[string]bool) []T {
	var kept []T
	for i, b := range blocks {
		if !broken[fmt.Sprintf("%s[%d]", kind, i)] {
			kept = append(kept, b)
		}
	}
	return kept
}
