package format

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// In a script, these stand for what happens between bytes.
const (
	pause  = "<pause>"
	reopen = "<reopen>"
)

// transcript records a reading as its payload, and a reject as "! reason".
type transcript []string

func (tr *transcript) Reading(r telemetry.Reading, _ []byte) {
	if r.Raw == nil {
		r.Raw = telemetry.AppendObject(nil, r.Fields)
	}
	*tr = append(*tr, string(r.Raw))
}

func (tr *transcript) Reject(_ []byte, reason error) { *tr = append(*tr, "! "+reason.Error()) }

// matches takes "! word" for any reject whose reason has that word.
func (tr transcript) matches(want []string) bool {
	return slices.EqualFunc(tr, want, func(got, want string) bool {
		word, isReject := strings.CutPrefix(want, "! ")
		return got == want || isReject && strings.HasPrefix(got, "! ") && strings.Contains(got, word)
	})
}

func newDecoder(t testing.TB, name string, o Options) *Decoder {
	t.Helper()
	if o.MaxLength == 0 {
		o.MaxLength = 4096
	}
	d, err := Lookup(name).NewDecoder(o)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func play(d *Decoder, script string, chunk int) (got transcript) {
	for i, connection := range strings.Split(script, reopen) {
		if i > 0 {
			d.End(&got)
		}
		for j, burst := range strings.Split(connection, pause) {
			if j > 0 {
				d.Silence(&got)
			}
			for data := range slices.Chunk([]byte(burst), chunk) {
				d.Feed(data, time.Time{}, &got)
			}
		}
	}
	return got
}

// expect plays a script in reads of several sizes.
func expect(t *testing.T, name string, o Options, script string, want ...string) {
	t.Helper()
	for _, chunk := range []int{1, 3, 4096} {
		if got := play(newDecoder(t, name, o), script, chunk); !got.matches(want) {
			t.Errorf("%s, in reads of %d: %.200q\n got %q\nwant %q", name, chunk, script, got, want)
			return
		}
	}
}

func TestLineEndings(t *testing.T) {
	expect(t, "lines", Options{}, pause+"a\rb\nc\r\n\r\n d \n\re\x02\n25\xb0C\nhalf", "a", "b", "c", " d ", "e\x02", "25\xb0C")
	expect(t, "lines", Options{Terminator: ";"}, pause+"1;2;3\n", "1", "2", "3")
	expect(t, "lines", Options{Terminator: "\x00"}, pause+"1\r\n\x002\r\n\x00", "1", "2")
}

func TestFirstLine(t *testing.T) {
	const cut = "! already talking"
	for _, c := range []struct {
		why, format, script string
		want                []string
	}{
		{"silence came first", "lines", pause + "23.5\n", []string{"23.5"}},
		{"a slow line after silence", "lines", pause + "2" + pause + "3.5\n", []string{"23.5"}},
		{"a bare number may be cut", "lines", "3.5\n23.5\n", []string{cut, "23.5"}},
		{"so may a padded one", "lines", " 4.2\n  4.2\n", []string{cut, "  4.2"}},
		{"a pause does not mend it", "lines", "3" + pause + ".5\n23.5\n", []string{cut, "23.5"}},
		{"only the ending was left", "lines", "\n23.5\n", []string{"23.5"}},
		{"the next line vouches for it", "lines", "reading 9\nreading 10\n", []string{"reading 9", "reading 10"}},
		{"the next line gives it away", "lines", "ading 9\nreading 10\n", []string{cut, "reading 10"}},
		{"no next line comes", "lines", "reading 9\n" + reopen, []string{cut}},
		{"a cut key", "kv", "in=3 out=4\nmin=-3.5 out=4\n", []string{cut, `{"min":-3.5,"out":4}`}},
		{"a whole key", "kv", "min=3 out=4\nmin=-3.5 out=4\n", []string{`{"min":3,"out":4}`, `{"min":-3.5,"out":4}`}},
		{"a header printed on connect", "csv", "t,h\n23.5,41\n", []string{`{"t":23.5,"h":41}`}},
		{"JSON shows that it is whole", "json", `{"t":1}` + "\n", []string{`{"t":1}`}},
		{"or that it is not", "json", `{"t":1}}` + "\n", []string{"! bad JSON"}},
		{"leftovers from before a reset", "lines", "1.5\n21.5\n2" + pause + "21.6\n21.7\n", []string{cut, "21.5", cut, "21.7"}},
		{"a line ending within noise", "lines", "\xfe\xff\n3.5\n23.5\n", []string{"! not text", cut, "23.5"}},
		{"a glitch on opening", "lines", "\x00" + pause + "23.5\n", []string{"! not text", "23.5"}},
		{"boot noise", "lines", pause + "\x8c\xe2r\xfe\x00l" + pause + "23.5\n", []string{"! not text", "23.5"}},
		{"noise that runs into a line", "lines", pause + "\xff\xfe2" + pause + "3.5\n1\n", []string{"! not text", "1"}},
		{"half a character is no noise", "lines", pause + "\xe2\x82" + pause + "\xac\n", []string{"€"}},
		{"unplugged within a line", "lines", pause + "23." + reopen + pause + "5\n", []string{"! broke off", "5"}},
		{"every opening starts anew", "lines", pause + "1\n" + reopen + "3.5\n2\n", []string{"1", cut, "2"}},
		{"a frame", "slip", "\x01\xc0\x02\xc0", []string{cut, "\x02"}},
		{"a frame with its own start", "slip", "\xc0\x01\xc0", []string{"\x01"}},
		{"a frame after silence", "cobs", pause + "\x02\x01\x00", []string{"\x01"}},
	} {
		t.Run(c.why, func(t *testing.T) { expect(t, c.format, Options{}, c.script, c.want...) })
	}
	expect(t, "lines", Options{DropFirstLine: true}, pause+"t 1\nt 2\n", cut, "t 2")
}

func TestNoCutGivesAWrongReading(t *testing.T) {
	for name, line := range map[string]string{
		"lines": "T -123.5\r\n", "csv": "-123.5,41\r\n", "kv": "max=-123.5 h=41\r\n",
		"regex": "-123.5 kg\r\n", "json": `{"a":{"t":-123.5}}` + "\r\n",
	} {
		o := Options{Columns: []string{"t", "h"}, Pattern: `(?P<weight>\S+) kg`}
		whole := play(newDecoder(t, name, o), pause+line, 1)[0]
		for cut := range len(line) {
			for _, got := range play(newDecoder(t, name, o), line[cut:]+line, 1) {
				if got != whole && !strings.HasPrefix(got, "! ") {
					t.Errorf("%s: %q gave %s", name, line[cut:], got)
				}
			}
		}
	}
}

func TestGapDropsBothHalves(t *testing.T) {
	d := newDecoder(t, "lines", Options{})
	got := play(d, pause+"1\n2", 1)
	d.Gap(&got)
	got = append(got, play(d, pause+"5\n6\n", 1)...)
	if !got.matches([]string{"1", "! broke off", "! already talking", "6"}) {
		t.Errorf("got %q", got)
	}
}

func TestEndlessFrameIsOneRejectInBoundedMemory(t *testing.T) {
	for _, name := range Names() {
		d := newDecoder(t, name, Options{Pattern: "(?P<a>.)", Layout: &Layout{Header: []byte{1}, Length: 2}})
		got := play(d, pause+strings.Repeat("7", 1<<20), 4096)
		if !got.matches([]string{"! check baud and format"}) || cap(d.frame) > 2*d.options.MaxLength {
			t.Errorf("%s: got %q with a buffer of %d", name, got, cap(d.frame))
		}
	}
	expect(t, "lines", Options{MaxLength: 16}, pause+strings.Repeat("7", 16)+"\n"+strings.Repeat("7", 17)+"\n1\n",
		strings.Repeat("7", 16), "! max_length", "1")
}

func TestOnlyAWholeFrameCanBeAnEcho(t *testing.T) {
	for _, c := range []struct {
		format  string
		options Options
		request string
		want    bool
	}{
		{"csv", Options{}, "1\r\n", true}, {"csv", Options{}, "1", false}, {"kv", Options{Terminator: ";"}, "T;", true},
		{"binary", fixedLayout(), "\xaa", false}, {"binary", fixedLayout(), "\xaa\xc0\x01", false}, {"binary", fixedLayout(), "\xaa\xb4", true},
	} {
		if got := newDecoder(t, c.format, c.options).CannotStartWith([]byte(c.request)); got != c.want {
			t.Errorf("%s: %q gives %t", c.format, c.request, got)
		}
	}
}

func TestTakeOver(t *testing.T) {
	for _, c := range []struct {
		from, to, before, after string
		want                    []string
	}{
		{"csv", "csv", "t,h\n2", "3.5,41\n", []string{`{"t":23.5,"h":41}`}},
		{"lines", "kv", "t=2", "3.5\n", []string{`{"t":23.5}`}},
		{"slip", "lines", "2", "3.5\n1\n", []string{"! broke off", "! already talking", "1"}},
	} {
		old, next := newDecoder(t, c.from, Options{}), newDecoder(t, c.to, Options{})
		got := play(old, pause+c.before, 1)
		next.TakeOver(old, &got)
		if got = append(got, play(next, c.after, 1)...); !got.matches(c.want) {
			t.Errorf("%s to %s: got %q, want %q", c.from, c.to, got, c.want)
		}
	}
}

func TestHugeOddLinesGiveOneResult(t *testing.T) {
	const size = 1 << 20
	for _, unit := range []string{":", "a ", "1 ", "a:", " ", `"`, "[", "\x1b[", "1,", "\xb0C"} {
		for _, name := range []string{"kv", "csv", "json"} {
			start := map[string]string{"kv": "a:", "json": `{"a":`}[name]
			line := start + string(bytes.Repeat([]byte(unit), size/len(unit)/8)) + "b:1\n"
			got := play(newDecoder(t, name, Options{MaxLength: size}), pause+line, 4096)
			if len(got) > 1 {
				t.Errorf("%s: %.20q gave %d results", name, line, len(got))
			}
		}
	}
}
