package configs

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxLinks is the kernel's own bound on the symlinks in a path.
const maxLinks = 40

// targets is where a change to some inputs would show: in the directory of each
// name that leads to one. A watch on a file itself dies with a save by rename.
type targets struct {
	dirs  map[string]bool
	names map[string]bool
	globs []string
}

func targetsOf(inputs Inputs) *targets {
	t := &targets{dirs: map[string]bool{}, names: map[string]bool{}}
	for key := range inputs {
		if !key.isGlob {
			t.follow(key.path)
			continue
		}
		parents, _ := filepath.Glob(filepath.Dir(key.path)) // the pattern has been checked
		for _, parent := range append(parents, filepath.Dir(key.path)) {
			if dir := t.follow(parent); dir != "" {
				t.dirs[dir] = true
				t.globs = append(t.globs, filepath.Join(escapeGlob(dir), filepath.Base(key.path)))
			}
		}
	}
	return t
}

// follow walks a path as the kernel does, and notes each symlink on the way and
// the last name, or the first that is missing. It returns the real path, or "".
func (t *targets) follow(path string) string {
	reached, ahead := "/", strings.Split(path, "/")
	for links := 0; len(ahead) > 0 && links < maxLinks; {
		name := filepath.Join(reached, ahead[0])
		ahead = ahead[1:]
		info, err := os.Lstat(name)
		isLink := err == nil && info.Mode()&os.ModeSymlink != 0
		if err != nil || isLink || len(ahead) == 0 {
			t.names[name], t.dirs[reached] = true, true
		}
		if err != nil {
			return ""
		}
		if !isLink {
			reached = name
			continue
		}
		target, _ := os.Readlink(name) // if it has just gone, an event will follow
		if filepath.IsAbs(target) {
			reached = "/"
		}
		ahead = append(strings.Split(target, "/"), ahead...)
		links++
	}
	return reached
}

// concern says whether an event on path may mean that an input has changed.
func (t *targets) concern(path string) bool {
	path = filepath.Clean(path)
	return t.names[path] || t.dirs[path] || slices.ContainsFunc(t.globs, func(pattern string) bool {
		return len(matching(pattern, []string{path})) > 0
	})
}
