package mosquitto

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/configs/internal/bind"
	"github.com/limpet-mqtt/limpet/edge/printable"
)

func (t *translation) begin(header string, opener *option) {
	t.header = header
	t.opener = opener
}

func (t *translation) line(text string) {
	prefix := ""
	if t.off {
		prefix = "# "
	}
	if t.header != "" {
		t.out.WriteString("\n" + prefix + t.header + "\n")
		t.sources = append(t.sources, nil, t.opener)
		t.header = ""
	}
	t.out.WriteString(prefix + text + "\n")
	t.sources = append(t.sources, t.opener)
}

// credit names the option behind the last line, if it is not the table's.
func (t *translation) credit(o *option) {
	if o != nil {
		t.sources[len(t.sources)-1] = o
	}
}

func (t *translation) comment(text string) { t.line("# " + printable.String(text)) }

func (t *translation) setText(key, value string) { t.line(key + " = " + bind.Quote(value)) }

func (t *translation) setBool(key string, value bool) {
	t.line(key + " = " + strconv.FormatBool(value))
}

func (t *translation) setNumber(key string, value int64) {
	t.line(key + " = " + strconv.FormatInt(value, 10))
}

func (t *translation) setList(key string, values []string) {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = bind.Quote(value)
	}
	t.line(key + " = [" + strings.Join(quoted, ", ") + "]")
}

func (t *translation) setSeconds(key string, seconds int64) {
	t.setText(key, bind.FormatDuration(time.Duration(seconds)*time.Second))
}

// copyText and copyPath set a key if there is an option for it.
func (t *translation) copyText(key string, o *option) {
	if o != nil {
		t.setText(key, o.value)
		t.credit(o)
	}
}

func (t *translation) copyPath(key string, o *option) {
	if o == nil {
		return
	}
	if o.value == "" {
		t.refuse(o, "a value")
	}
	t.setText(key, o.locate(o.value))
	t.credit(o)
}

// locate makes a path absolute. Mosquitto reads a relative one from wherever it
// was started, which is most likely here or beside its config.
func (o *option) locate(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	if _, err := os.Stat(path); err != nil {
		path = filepath.Join(o.home, path)
	}
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

// flag returns a true or false option, or fallback if it is absent.
func (t *translation) flag(o *option, fallback bool) bool {
	if o == nil {
		return fallback
	}
	switch strings.ToLower(firstWord(o.value)) {
	case "true", "1":
		return true
	case "false", "0":
		return false
	default:
		t.refuse(o, "true or false")
		return false
	}
}

// number returns a numeric option, or 0 if it is absent.
func (t *translation) number(o *option) int64 {
	if o == nil {
		return 0
	}
	n, err := strconv.ParseInt(firstWord(o.value), 10, 64)
	if err != nil {
		t.refuse(o, "a whole number")
	}
	return n
}

// within moves n into Limpet's range, and notes it if that changed it.
func (o *option) within(n, least, most int64) int64 {
	fitted := min(max(n, least), most)
	if fitted != n {
		o.note = fmt.Sprintf("changed to %d, the nearest that Limpet takes", fitted)
	}
	return fitted
}

func (t *translation) refuse(o *option, expected string) {
	if t.err == nil {
		t.err = o.invalid(expected)
	}
}

func firstWord(value string) string {
	word, _ := cutWord(value)
	return word
}
