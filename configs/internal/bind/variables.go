package bind

import (
	"reflect"
	"strings"
	"time"
	"unicode"
)

// A Use is a value that has a variable in it, unless its key is secret.
type Use struct {
	// Name is its key, without indexes.
	Name string
	// Written is the value in TOML with its variables' names, and Printed with their values.
	Written, Printed string
	// Words are the parts of it that variables gave, each with the letters that it
	// touches: "gw-7" for "gw-${N}/#". Those in a URL's credentials are left out.
	Words []string
}

// noteUse records a value that has variables, whether it could be read into v or not.
func (d *Decoder) noteUse(key, written, text string, v reflect.Value, o options, valid bool) {
	hasNodeID := o.has("node") || o.has("file")
	varies := func(part string) bool {
		_, names, _ := d.expandEnvironment(part) // It has been expanded before.
		return len(names) > 0 || hasNodeID && d.NodeIDVaries && strings.Contains(part, "{node_id}")
	}
	if o.has("secret") || !varies(written) {
		return
	}
	isURL := strings.Contains(text, "://")
	if isURL {
		written = d.hideWrittenPassword(written)
	}
	use := Use{Name: Name(key), Written: quote(written)}
	for word := range strings.FieldsFuncSeq(written, endsWord) {
		if varies(word) {
			if word, _, _ = d.expandEnvironment(word); isURL {
				word = asURL(word) // so that it is taken apart like one
			}
			use.Words = append(use.Words, strings.ReplaceAll(word, "{node_id}", d.NodeID))
		}
	}
	if valid {
		use.Printed = formatScalar(v, o)
	}
	if valid && isNumber(v) {
		use.Words = append(use.Words, strings.Trim(use.Printed, `"`))
	}
	if valid && isDuration(v.Type()) {
		use.Words = append(use.Words, time.Duration(v.Int()).String())
	}
	d.Uses = append(d.Uses, use)
}

// hideWrittenPassword is hidePassword for a URL whose scheme, or the start of whose
// query, may be in a variable.
func (d *Decoder) hideWrittenPassword(written string) string {
	for end := 1; end < len(written) && written[end-1] != '?'; end++ {
		if written[end-1] != '}' {
			continue
		}
		if start, _, _ := d.expandEnvironment(written[:end]); strings.Contains(start, "?") {
			written = written[:end] + Hidden
			break
		}
	}
	return strings.TrimPrefix(hidePassword(asURL(written)), "://")
}

// asURL gives a piece of a URL an empty scheme, if it has none.
func asURL(text string) string {
	if strings.Contains(text, "://") {
		return text
	}
	return "://" + text
}

func endsWord(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("${}._-", r)
}
