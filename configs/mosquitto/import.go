// Package mosquitto translates a mosquitto.conf into Limpet's config.
//
// Two rules shape it. Nothing is dropped silently: an option that the
// translation does not take is listed with the reason. And access never gets
// wider: a listener that relied on a restriction that Limpet lacks is written
// so that it admits nobody.
package mosquitto

import (
	"fmt"
	"strings"
)

// Result is a translated config.
type Result struct {
	// TOML is the config. It ends with Notes, as comments.
	TOML string
	// Notes name, by file and line, what was left out or will behave otherwise.
	Notes []string
}

// Import translates the file at path and those that it includes.
func Import(path string) (Result, error) {
	s, err := read(path)
	if err != nil {
		return Result{}, err
	}
	t := &translation{setup: s}
	t.comment("Translated from " + path + ". Run 'limpet check' on it before use.")
	if len(s.all) == 0 {
		t.comment("It has no options, so these are Mosquitto's defaults.")
	}
	t.storage()
	t.sessions()
	t.limits()
	t.log()
	t.access()
	for _, b := range s.bridges {
		t.bridge(b)
	}
	if t.err != nil {
		return Result{}, t.err
	}
	return t.finish(), nil
}

// A translation writes TOML while it takes options out of a setup.
type translation struct {
	*setup
	out strings.Builder
	// header is written before the next key, so that no table is left empty.
	header string
	// off comments out whatever is written.
	off bool
	err error // the first value that Mosquitto would refuse too
}

func (t *translation) finish() Result {
	var notes []string
	for _, o := range t.all {
		if !o.taken && o.note == "" {
			o.note = "left out: " + reasonFor(o.name)
		}
		if o.note != "" {
			// Never the value, which may be a secret.
			notes = append(notes, oneLine(fmt.Sprintf("%s:%d: %.60s: %s", o.file, o.line, o.name, o.note)))
		}
	}
	if len(notes) > 0 {
		t.out.WriteString("\n# Not carried over as it was:\n")
	}
	for _, note := range notes {
		t.comment(note)
	}
	return Result{TOML: t.out.String(), Notes: notes}
}
