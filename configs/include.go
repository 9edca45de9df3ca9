package configs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/configs/internal/bind"
	"github.com/limpet-mqtt/limpet/configs/internal/document"
	"github.com/limpet-mqtt/limpet/edge/textfile"
)

// The bounds on the main file and its includes together.
const (
	maxConfigBytes = 1 << 20
	maxConfigFiles = 256
)

// readMain returns the main file and all that it includes as one table, or nil.
func (l *loader) readMain() *document.Node {
	path := l.main
	root, err := l.readTree(path, nil)
	// A file that is cut short within its opening comments is as good as empty.
	if errors.Is(err, errEmpty) || err == nil && len(root.Keys) == 0 && len(l.problems) == 0 && !l.isSet("include") {
		err = errors.New("is empty of settings, as after a save that did not finish; restore it, or run without a config file for the defaults")
	}
	if err != nil {
		l.reportSyntax(document.Position{File: path}, err.Error())
		return nil
	}
	return root
}

// readTree parses a file and merges in its includes. The chain holds the files
// whose includes led here.
func (l *loader) readTree(path string, chain []string) (*document.Node, error) {
	text, err := l.readTOML(path)
	if err != nil {
		return nil, err
	}
	root, err := document.Parse(path, text, l.reportSyntax)
	if err != nil {
		return nil, err
	}
	include := root.Take("include")
	if include == nil {
		return root, nil
	}
	chain = append(chain, path)
	for _, next := range l.includedPaths(include) {
		if slices.ContainsFunc(chain, func(earlier string) bool { return l.sameFile(earlier, next) }) {
			l.reportAt("include", include.At, fmt.Sprintf("%s includes itself; remove it from the list, or narrow the pattern", next))
			break
		}
		if _, done := l.config.texts[next]; done {
			continue
		}
		if len(l.config.Inputs) >= maxConfigFiles || l.budget < 0 {
			l.reportAt("include", include.At, fmt.Sprintf("more than %d files or %s in all; narrow the pattern", maxConfigFiles, bind.FormatSize(maxConfigBytes)))
			break
		}
		if included, err := l.readTree(next, chain); err != nil {
			l.reportAt("include", include.At, fmt.Sprintf("%s %v", next, err))
		} else {
			root.Merge(included, l.reportSyntax)
		}
	}
	return root, nil
}

func (l *loader) readTOML(path string) ([]byte, error) {
	if l.saved != nil {
		text, ok := l.saved[path]
		if !ok {
			return nil, errors.New("did not come with the config; include it by a relative path without variables")
		}
		l.config.texts[path] = text
		return []byte(text), nil
	}
	text, err := l.config.Inputs.readText(l.files, path)
	if err != nil {
		return nil, err
	}
	if l.budget -= len(text); l.budget < 0 {
		return nil, fmt.Errorf("makes the config larger than %s; check that it is the right file", bind.FormatSize(maxConfigBytes))
	}
	// Another encoding does no harm in a comment; in a value it is reported.
	text = bytes.ToValidUTF8(text, []byte("\uFFFD"))
	l.config.texts[path] = string(text)
	return text, nil
}

func (l *loader) includedPaths(include *document.Node) []string {
	var patterns, paths []string
	bind.Decode(&l.decoder, "include", include, &patterns)
	for _, pattern := range patterns {
		if !strings.ContainsAny(pattern, "*?[") {
			if pattern != "" {
				paths = append(paths, bind.Resolve(include.At.File, pattern))
			}
			continue
		}
		pattern = bind.Resolve(escapeGlob(include.At.File), pattern)
		if _, err := filepath.Match(pattern, ""); err != nil {
			l.reportAt("include", include.At, fmt.Sprintf(`%q is malformed; write it like "conf.d/*.toml"`, pattern))
		} else if l.saved != nil {
			paths = append(paths, matching(pattern, slices.Sorted(maps.Keys(l.saved)))...)
		} else {
			paths = append(paths, l.config.Inputs.glob(l.files, pattern)...)
		}
	}
	return paths
}

func escapeGlob(path string) string {
	return strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(path)
}

// matching keeps the paths that pattern takes. As in a shell, a wildcard does
// not take hidden files, which is where editors keep their drafts.
func matching(pattern string, paths []string) []string {
	return slices.DeleteFunc(paths, func(path string) bool {
		match, _ := filepath.Match(pattern, path)
		return !match || isHidden(path) && !isHidden(pattern)
	})
}

func isHidden(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") }

func (l *loader) sameFile(a, b string) bool {
	infoA, errA := fs.Stat(l.files, textfile.Name(a))
	infoB, errB := fs.Stat(l.files, textfile.Name(b))
	return a == b || errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
