package compose

import (
	"fmt"
	"maps"
	"testing"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

func in(name string, f float64, unit string) telemetry.Field {
	return telemetry.Float(f, 64).Of(unit).Named(name)
}

func (b *bench) expectUnits(want map[string]string) {
	b.Helper()
	got := map[string]string{}
	if b.composer.Units(got); !maps.Equal(got, want) {
		b.Errorf("the units are %q, want %q", got, want)
	}
}

func TestAFieldKeepsItsFirstUnitAndItsKind(t *testing.T) {
	b, memory := newBench(t, "s", Layout{Stamping: StampNothing}), &Memory{}
	b.composer.Recall(memory, "kv")
	b.expect(`s {"v":998,"n":1}`, in("v", 998, "mV"), num("n", 1))
	b.expect(`! "n" has been a number`, in("w", 1, "kg"), text("n", "ERR"))
	for range 2 {
		b.expect(`s {"v":1200,"n":2}`, in("v", 1.2, "V"), text("n", "2"))
		b.expect(`s {"v":5,"n":null}`, num("v", 5), telemetry.Field{Name: "n"})
		b.expect(`! "v" has changed its unit`, in("v", 1, "A"))
		b.expect(`! text = true`, text("n", "1.50x"))
		b.expectUnits(map[string]string{"s/units": `{"v":"mV"}`})
		b = newBench(t, "s", Layout{Stamping: StampNothing})
		b.composer.Recall(Decode(memory.Encode()), "kv")
	}
	b.composer.Recall(Decode(memory.Encode()), "csv")
	b.expect(`s {"v":1}`, in("v", 1, "A"))
}

func TestConfiguredUnits(t *testing.T) {
	b := newBench(t, "s", Layout{Stamping: StampNothing, Rules: []Rule{
		{Path: "t", Unit: "°F", Invalid: []float64{-127}, Rename: "temp"},
		{Path: "v", Scale: 0.001},
		{Path: "p", Scale: 2.5, Unit: "bar"},
		{Path: "raw", Scale: 0.37},
		{Path: "cal", Offset: -0.5, Unit: "K"},
		{Path: "bare", Unit: "V"},
		{Path: "gone", Drop: true},
	}})
	b.expect(`s {"temp":212,"v":0.998,"p":5,"raw":0.37,"cal":293.15,"bare":3}`,
		in("t", 100, "°C"), in("v", 998, "mV"), in("p", 2, "V"), in("raw", 1, "V"), in("cal", 20.5, "°C"), num("bare", 3), in("gone", 1, "V"))
	b.expect(`s {"temp":null,"v":1.2,"p":1.25,"bare":0.5}`, in("t", -127, "°C"), in("v", 1.2, "V"), in("p", 500, "mV"), in("bare", 500, "mV"))
	b.expect("! changed its unit", in("t", 1, "%"))
	b.expectUnits(map[string]string{"s/units": `{"temp":"°F","v":"V","p":"bar","cal":"K","bare":"V"}`})
}

func TestAScaleWithAUnitDoesNotDependOnWhatCameFirst(t *testing.T) {
	high, low := in("v", 1.2, "V"), in("v", 998, "mV")
	for scale, want := range map[float64][2]string{0.001: {"1.2", "0.998"}, 1.02: {"1.224", "1.01796"}} {
		for _, first := range []telemetry.Field{high, low} {
			b := newBench(t, "s", Layout{Stamping: StampNothing, Rules: []Rule{{Path: "v", Scale: scale, Unit: "V"}}})
			b.compose(telemetry.Reading{Fields: []telemetry.Field{first}})
			b.expect(`s {"v":`+want[0]+"}", high)
			b.expect(`s {"v":`+want[1]+"}", low)
		}
	}
	b := newBench(t, "s", Layout{Stamping: StampNothing, Rules: []Rule{{Path: "e", Scale: 0.01, Unit: "kWh"}, {Path: "v", Scale: 0.001, Unit: "V"}}})
	b.expect(`s {"e":12.34,"v":0.998}`, in("e", 1234, "0.01 kWh"), num("v", 998))
}

func TestAConfiguredUnitOverridesWhatNoiseTaught(t *testing.T) {
	b, memory := newBench(t, "s", Layout{Stamping: StampNothing}), &Memory{}
	b.composer.Recall(memory, "kv")
	b.expect(`s {"t":2}`, in("t", 2, "xq"))
	b = newBench(t, "s", Layout{Stamping: StampNothing, Rules: []Rule{{Path: "t", Unit: "°C"}}})
	b.composer.Recall(memory, "kv")
	b.expect(`s {"t":20}`, in("t", 20, "°C"))
	b.expect(`s {"t":21}`, num("t", 21))
}

func TestEachDeviceInATopicHasItsOwnUnits(t *testing.T) {
	b := newBench(t, "s/{id}", Layout{Stamping: StampNothing})
	b.expect(`s/1 {"id":1,"value":20}`, num("id", 1), in("value", 20, "°C"))
	b.expect(`s/1a {"id":"1a","value":40}`, text("id", "1a"), in("value", 40, "%"))
	b.expect(`s/2 {"id":2,"value":"open"}`, num("id", 2), text("value", "open"))
	b.expectUnits(map[string]string{"s/1/units": `{"value":"°C"}`, "s/1a/units": `{"value":"%"}`})
}

func TestUnitsOfNestedAndDottedNames(t *testing.T) {
	b := newBench(t, "s", Layout{Stamping: StampNothing, Rules: []Rule{{Path: "a", Rename: "b"}, {Path: "1.7.0", Rename: "p", Deadband: new(5.0)}}})
	nested := telemetry.Value{Kind: telemetry.Object, Members: []telemetry.Field{in("t", 1, "°C")}}.Named("a")
	b.expect(`s {"b":{"t":1},"p":1}`, nested, in("1.7.0", 1, "W"))
	b.expect("", nested, in("1.7.0", 2, "W"))
	b.expectUnits(map[string]string{"s/units": `{"b.t":"°C","p":"W"}`})
}

func TestATextWithAConfiguredUnitStaysText(t *testing.T) {
	b := newBench(t, "s", Layout{Stamping: StampNothing})
	b.composer.Expect("size", "mm")
	b.expect(`s {"size":"3x4"}`, telemetry.String("3x4").Of("mm").Named("size"))
}

func TestAValueCalledUnitsKeepsItsTopic(t *testing.T) {
	b := newBench(t, "s", Layout{SplitFields: true})
	b.expect("s/t 1; s/units metric", in("t", 1, "°C"), text("units", "metric"))
	b.expectUnits(map[string]string{})
}

func TestInventedNamesDoNotDisplaceAUnit(t *testing.T) {
	b := newBench(t, "s", Layout{Stamping: StampNothing})
	b.expect(`s {"v":998}`, in("v", 998, "mV"))
	for i := range 3 {
		var noise []telemetry.Field
		for j := range numbersMax / 2 {
			noise = append(noise, num(fmt.Sprint(i, " ", j), 1))
		}
		b.compose(telemetry.Reading{Fields: noise})
	}
	if b.expect(`s {"v":1200}`, in("v", 1.2, "V")); len(b.composer.memory.Instances[""].Numbers) > numbersMax {
		t.Errorf("it remembers %d numbers", len(b.composer.memory.Instances[""].Numbers))
	}
}

func TestOnlyObjectsAreStampedByDefault(t *testing.T) {
	b := newBench(t, "s", Layout{})
	b.expect(`s {"t":1,"captured_at":"2026-03-15T12:00:00.000Z"}`, num("t", 1))
	b.expect(`s {"captured_at":"its own"}`, text("captured_at", "its own"))
	b.expectOf("s line", telemetry.Reading{Raw: []byte("line")})
	newBench(t, "s", Layout{SplitFields: true}).expect("s/t 1", num("t", 1))
}
