package compose

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

var noon = time.Date(2026, 3, 15, 12, 0, 0, 0, time.UTC)

func num(name string, f float64) telemetry.Field {
	return telemetry.Field{Name: name, Value: telemetry.Float(f, 64)}
}
func text(name, s string) telemetry.Field {
	return telemetry.Field{Name: name, Value: telemetry.String(s)}
}

// bench is a Composer with its sequence and a clock that moves a second per reading.
type bench struct {
	*testing.T
	composer *Composer
	sequence Sequence
	now      time.Time
}

func newBench(t *testing.T, topic string, layout Layout) *bench {
	var err error
	if layout.Topic, err = ParseTemplate(topic); err != nil {
		t.Fatal(err)
	}
	return &bench{T: t, composer: NewComposer(layout), sequence: Sequence{Run: "r"}, now: noon}
}

func (b *bench) compose(r telemetry.Reading) string {
	r.At, b.now = b.now, b.now.Add(time.Second)
	result, err := b.composer.Compose(r, &b.sequence)
	if err != nil {
		return "! " + err.Error()
	}
	var lines []string
	for _, m := range result.Messages {
		lines = append(lines, m.Topic+" "+string(m.Payload))
	}
	return strings.Join(lines, "; ")
}

func (b *bench) expect(want string, fields ...telemetry.Field) {
	b.Helper()
	b.expectOf(want, telemetry.Reading{Fields: fields})
}

func (b *bench) expectOf(want string, r telemetry.Reading) {
	b.Helper()
	got := b.compose(r)
	if reason, isError := strings.CutPrefix(want, "! "); got != want && (!isError || !strings.Contains(got, reason)) {
		b.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestDeviceTextCannotShapeTheTopic(t *testing.T) {
	b := newBench(t, "{id}/t", Layout{Stamping: StampNothing, SplitFields: true})
	b.expect("a_b___/t/v 1", text("id", "a/b+#\x00"), num("v", 1))
	b.expect("_SYS/t/_ 1; _SYS/t/a_b x", text("id", "$SYS"), num("#", 1), text("a/b", "x"))
	b.expect("__/t/v 1", text("id", "\xff\uffff"), num("v", 1))
	b.expect("007/t/v 1", telemetry.Field{Name: "id", Value: telemetry.Value{Kind: telemetry.Number, Text: "007", Literal: "7"}}, num("v", 1))
	b.expect(`! needs a value for "id"`, num("v", 1))
	b.expect(`! needs a value for "id"`, telemetry.Field{Name: "id", Value: telemetry.Value{Text: "nan"}})
	b.expect("! 1 to 128 bytes", text("id", strings.Repeat("x", 129)))
	b.expect("! 1 to 128 bytes", text("id", "a"), num("", 1))
}

func TestBadTemplates(t *testing.T) {
	for _, topic := range []string{"", "a/{", "a/{}", "a}", "{a{b}}", "a/#", "+/{id}", "$SYS/x", "a\nb"} {
		if _, err := ParseTemplate(topic); err == nil {
			t.Errorf("%q was accepted", topic)
		}
	}
}

func TestRules(t *testing.T) {
	b := newBench(t, "s/{id}", Layout{Stamping: StampNothing, Rules: []Rule{
		{Path: "id", Drop: true, Required: true},
		{Path: "t", Scale: 0.1, Rename: "temp", Invalid: []float64{-1270}},
		{Path: "code", Text: true},
		{Path: "dht.h", Number: true, Rename: "humidity"},
	}})
	id := text("id", "a")
	b.expect(`s/a {"temp":65.8,"code":"12"}`, id, num("t", 658), num("code", 12))
	b.expect(`s/a {"temp":null}`, id, num("t", -1270))
	b.expect(`s/a {"dht":{"humidity":41.5}}`, id, telemetry.Field{Name: "dht", Value: telemetry.Value{Kind: telemetry.Object, Members: []telemetry.Field{text("h", "41.5")}}})
	b.expect(`! "t" is not a number`, id, text("t", "6x8"))
	b.expect("! two fields", id, num("t", 1), num("temp", 2))
	b.expect("! required", num("t", 1))
}

func TestScalingAddsNoDigits(t *testing.T) {
	for _, c := range []struct {
		value, scale, offset float64
		want                 string
	}{
		{658, 0.1, 0, "65.8"}, {12800, 0.001, 0, "12.8"}, {27316, 0.01, -273.15, "0.01"}, {400, 0.1, -40, "0"},
		{4294967295, 0.001, 0, "4294967.295"}, {3, 1e-12, 0, "3e-12"}, {0, -1, 0, "0"}, {math.MaxFloat64, 10, 0, "null"},
	} {
		if got := string(telemetry.Float(c.value, 64).Scaled(c.scale, c.offset).AppendJSON(nil)); got != c.want {
			t.Errorf("%v * %v + %v = %s, want %s", c.value, c.scale, c.offset, got, c.want)
		}
	}
}

func TestTimestamp(t *testing.T) {
	stamp := func(second, seq int) string {
		return fmt.Sprintf(`"captured_at":"2026-03-15T12:00:%02d.000Z","capture_seq":%d,"capture_run":"r"}`, second, seq)
	}
	b := newBench(t, "s", Layout{Stamping: StampAll, OnChange: true})
	b.expect(`s {"t":1,`+stamp(0, 1), num("t", 1), num("capture_seq", 99))
	b.expect("", num("t", 1))
	b.expectOf(`s {"line":"a\"b",`+stamp(2, 2), telemetry.Reading{Raw: []byte(`a"b`)})
	b.expectOf(`s {"hex":"00ff",`+stamp(3, 3), telemetry.Reading{Raw: []byte{0, 255}, Binary: true})

	b = newBench(t, "s", Layout{Stamping: StampAll, SplitFields: true})
	b.expect(`s/a {"value":1,`+stamp(0, 1)+`; s/b {"value":"x",`+stamp(0, 1), num("a", 1), text("b", "x"))
}

func TestTimestampMarksAnUnsetClock(t *testing.T) {
	b := newBench(t, "s", Layout{Stamping: StampAll})
	b.now = time.Unix(42, 0)
	b.expect(`s {"t":1,"captured_at":"1970-01-01T00:00:42.000Z","capture_seq":1,"capture_run":"r","clock_unset":true}`, num("t", 1))
}

func TestDeadband(t *testing.T) {
	b := newBench(t, "s", Layout{Stamping: StampNothing, Rules: []Rule{{Path: "t", Rename: "temp", Deadband: new(0.5)}}, Heartbeat: 4 * time.Second})
	b.expect(`s {"temp":20.1,"n":1}`, num("t", 20.1), num("n", 1))
	b.expect("", num("t", 20.4), num("n", 2))
	b.expect("", num("t", 20.6), num("n", 3))
	b.expect(`s {"temp":20.7,"n":4}`, num("t", 20.7), num("n", 4))
	b.expect(`s {"temp":null}`, telemetry.Field{Name: "t"})
	b.expect(`s {"n":5}`, num("n", 5))
	b.expect("", telemetry.Field{Name: "t"})
	b.expect("", telemetry.Field{Name: "t"})
	b.expect(`s {"temp":null}`, telemetry.Field{Name: "t"})
	b.composer.Forget()
	b.expect(`s {"temp":null}`, telemetry.Field{Name: "t"})
}

func TestOnChangeIsPerTopicAndBounded(t *testing.T) {
	b := newBench(t, "{id}", Layout{Stamping: StampNothing, OnChange: true, SplitFields: true})
	b.expect("a/x 1; a/y 1", text("id", "a"), num("x", 1), num("y", 1))
	b.expect("b/x 1", text("id", "b"), num("x", 1))
	b.expect("a/y 2", text("id", "a"), num("x", 1), num("y", 2))
	for i := range 2 * rememberedMax {
		b.compose(telemetry.Reading{Fields: []telemetry.Field{num("id", float64(i)), num("x", 1)}})
	}
	if n := len(b.composer.changes.sent); n > rememberedMax {
		t.Errorf("remembers %d values", n)
	}
}
