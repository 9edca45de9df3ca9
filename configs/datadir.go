package configs

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/wal/atomicfile"
)

// DataDirs returns the data directory of source, even if its config is broken,
// followed by the others in which a broker started from that config may still
// be running, since storage.dir changes only at a restart.
func (s Source) DataDirs() []string {
	if s.DataDir != "" {
		return []string{absolute(s.DataDir)}
	}
	l := newLoader(s)
	if l.decode() {
		l.check()
	}
	path := l.config.Path
	var dirs []string
	if len(l.problems) == 0 || l.isSet("storage.dir") && !l.failed["storage.dir"] {
		dirs = append(dirs, l.config.Storage.Dir)
	}
	for _, dir := range []string{notedDataDir(path), defaultDataDir(path)} {
		if !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return slices.DeleteFunc(dirs, func(dir string) bool { return dir == "" })
}

// notePaths lists the places for a note of which data directory a config uses.
// Without one, a config that a power cut has emptied could not lead to its copy.
func notePaths(configPath string) []string {
	name := "." + filepath.Base(configPath) + ".data-dir"
	switch state := os.Getenv("STATE_DIRECTORY"); {
	case configPath == "":
		return nil
	case configPath == SystemFile:
		return []string{filepath.Join(systemDataDir, name), filepath.Join(filepath.Dir(configPath), name)}
	case state != "":
		state, _, _ = strings.Cut(state, ":")
		return []string{filepath.Join(filepath.Dir(configPath), name), filepath.Join(state, name)}
	default:
		return []string{filepath.Join(filepath.Dir(configPath), name)}
	}
}

func notedDataDir(configPath string) string {
	for _, path := range notePaths(configPath) {
		if note, err := os.ReadFile(path); err == nil {
			return strings.TrimSuffix(string(note), "\n")
		}
	}
	return ""
}

func noteDataDir(configPath, dir string) error {
	if noted := notedDataDir(configPath); noted == dir || noted == "" && dir == defaultDataDir(configPath) {
		return nil
	}
	var err error
	for _, path := range notePaths(configPath) {
		if err = atomicfile.Replace(path, []byte(dir+"\n")); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%w; pass --data, or an emptied config cannot lead to its copy", err)
}
