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
	if written = hidePassword(written); strings.Contains(text, "://") && !strings.Contains(written, "://") {
		written = strings.TrimPrefix(hidePassword("://"+written), "://") // A variable has the scheme.
	}
	use := Use{Name: Name(key), Written: quote(written)}
	for word := range strings.FieldsFuncSeq(written, endsWord) {
		if varies(word) {
			word, _, _ = d.expandEnvironment(word)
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

func endsWord(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("${}._-", r)
}
