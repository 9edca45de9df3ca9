package configs

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/textfile"
)

// checkVolatile refuses a data directory that a reboot would empty, unless the
// config allows that or there is no config.
func (l *loader) checkVolatile() {
	s := &l.config.Storage
	place := volatilePlace(l.files, realPath(s.Dir))
	if s.Volatile = place != ""; !s.Volatile {
		return
	}
	fact := fmt.Sprintf("the data directory %s is on %s, so a reboot or a power cut loses every stored message", s.Dir, place)
	if s.AllowVolatile || l.config.Path == "" {
		l.warnf("storage.allow_volatile", "%s", fact)
		return
	}
	cures := "choose a directory on a disk with storage.dir or --data"
	if place == memoryOverlay {
		cures = "mount a partition there and keep it out of the overlay with overlayroot=tmpfs:recurse=0 on the kernel's command line"
	}
	l.reportAt("storage.allow_volatile", l.position("storage.dir"), fact+"; "+cures+", or set allow_volatile = true under [storage]")
}

// realPath follows the links in as much of a path as exists.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil || path == filepath.Dir(path) {
		return resolved
	}
	return filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path))
}

const memoryOverlay = "an overlay that lives in memory"

// volatilePlace names the file system under dir if it is only in memory.
func volatilePlace(root fs.FS, dir string) string {
	table, _ := fs.ReadFile(root, "proc/self/mountinfo") // absent on other systems
	m := mountOf(string(table), dir)
	if m.kind != "overlay" {
		return m.memoryKind()
	}
	// A container's upper directory is out of sight, and so is one that an
	// initramfs mounted.
	var inMemory bool
	if _, err := fs.Stat(root, textfile.Name(m.upperDir)); err == nil {
		inMemory = mountOf(string(table), m.upperDir).memoryKind() != ""
	} else {
		inMemory = isSizedLikeTmpfs(m.point)
	}
	if inMemory {
		return memoryOverlay
	}
	return ""
}

// A mount is a line of mountinfo; see proc(5).
type mount struct{ point, kind, source, upperDir string }

func (m mount) memoryKind() string {
	switch {
	case m.kind == "tmpfs", m.kind == "ramfs", m.kind == "devtmpfs", m.kind == "rootfs":
		return m.kind
	case strings.HasPrefix(m.source, "/dev/zram"), strings.HasPrefix(m.source, "/dev/ram"):
		return "the RAM disk " + m.source
	default:
		return ""
	}
}

// mountOf returns the deepest mount that holds path; of equals, the last.
func mountOf(table, path string) (found mount) {
	for line := range strings.Lines(table) {
		before, after, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " - ")
		place, system := strings.Split(before, " "), strings.Split(after, " ")
		if len(place) < 5 || len(system) < 3 {
			continue
		}
		m := mount{point: unescapeOctal(place[4]), kind: system[0], source: system[1]}
		if len(m.point) < len(found.point) || !strings.HasPrefix(path+"/", strings.TrimSuffix(m.point, "/")+"/") {
			continue
		}
		for option := range strings.SplitSeq(system[2], ",") {
			if dir, ok := strings.CutPrefix(option, "upperdir="); ok {
				m.upperDir = unescapeOctal(dir)
			}
		}
		found = m
	}
	return found
}

// unescapeOctal undoes the kernel's \040 for a space, which is Go's too.
func unescapeOctal(text string) string {
	if plain, err := strconv.Unquote(`"` + text + `"`); err == nil {
		return plain
	}
	return text
}
