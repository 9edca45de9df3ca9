package configs

import (
	"fmt"
	"strings"
)

// A block is the settings of a bridge or a serial port, which know their own rules.
type block interface {
	Check(report func(key, problem string))
	Notes() []string
}

// checkNamedFiles records the files that no other check has read, so that they
// are watched. It runs before a block reads them itself: a change in between
// then shows as a change.
func (l *loader) checkNamedFiles() {
	for _, file := range l.decoder.Files {
		if _, known := l.config.Inputs[input{path: file.Path}]; known {
			continue
		}
		if _, err := l.config.Inputs.read(l.files, file.Path); err != nil {
			l.reportf(file.Key, "%s %v", file.Path, err)
		}
	}
}

func (l *loader) checkBridges() {
	names := map[string]string{}
	for i := range l.config.Bridges {
		b, key := &l.config.Bridges[i], fmt.Sprintf("bridge[%d]", i)
		b.NodeID = l.config.NodeID
		l.checkBlock(key, b)
		l.checkUnique(names, key+".name", b.Name)
	}
}

func (l *loader) checkSerials() {
	names, ports := map[string]string{}, map[string]string{}
	for i := range l.config.Serials {
		s, key := &l.config.Serials[i], fmt.Sprintf("serial[%d]", i)
		l.checkBlock(key, s)
		l.checkUnique(names, key+".name", s.Name)
		l.checkUnique(ports, key+".port", s.Port)
	}
}

// reporter takes the problems that the settings under key find with themselves.
func (l *loader) reporter(key string) func(inner, problem string) {
	return func(inner, problem string) {
		l.reportf(strings.TrimSuffix(key+"."+inner, "."), "%s", problem)
	}
}

func (l *loader) checkBlock(key string, b block) {
	before := len(l.problems)
	b.Check(l.reporter(key))
	if len(l.problems) == before {
		for _, note := range b.Notes() {
			l.warnf(key, "%s", note)
		}
	}
}

// checkUnique refuses a value that is in seen, which maps values to their keys.
func (l *loader) checkUnique(seen map[string]string, key, value string) {
	if first, taken := seen[value]; taken && value != "" {
		l.reportf(key, "%q is already used at %s; give each block its own", value, l.position(first))
	} else {
		seen[value] = key
	}
}
