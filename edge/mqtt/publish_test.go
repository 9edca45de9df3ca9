package mqtt

import (
	"bytes"
	"testing"
)

// relay does for one packet what a broker does for each message.
type relay struct {
	publish Publish
	ack     Ack
	out     []byte
}

func (r *relay) pass(tb testing.TB, v Version, data []byte) {
	h, _, err := ParseHeader(data)
	if err == nil && h.Type == TypePublish {
		err = r.publish.Decode(v, h, data[h.Size:])
		r.out = r.publish.Append(r.out[:0], v)
	} else if err == nil {
		err = r.ack.Decode(v, h, data[h.Size:])
		r.out = r.ack.Append(r.out[:0], v)
	}
	if err != nil {
		tb.Fatal(err)
	}
}

func hotPath() []example {
	return []example{
		{clause: "publish", version: V311, wire: "32 ['plant/line-4/temperature 0001 32312e35]"},
		{clause: "publish5", version: V5, wire: "32 ['plant/line-4/temperature 0001 [] 32312e35]"},
		{clause: "properties", version: V5, wire: "32 ['é 0001 [0101 02 00000009 26 'k 'v 23 0001 08 'reply 0b 01 0b 02] 00]"},
		{clause: "ack", version: V311, wire: "40 [0001]"},
		{clause: "ack5", version: V5, wire: "50 [0001 87 [1f 'no]]"},
	}
}

func TestHotPathDoesNotAllocate(t *testing.T) {
	for _, c := range hotPath() {
		var r relay
		data := wire(c.wire)
		if allocations := testing.AllocsPerRun(100, func() { r.pass(t, c.version, data) }); allocations != 0 {
			t.Errorf("%s: %v allocations", c.clause, allocations)
		}
	}
}

func BenchmarkDecodeAndAppend(b *testing.B) {
	for _, c := range hotPath() {
		b.Run(c.clause, func(b *testing.B) {
			var r relay
			data := wire(c.wire)
			for b.Loop() {
				r.pass(b, c.version, data)
			}
		})
	}
}

func TestAppendingToAFieldSparesTheBody(t *testing.T) {
	const spelling = "30 ['a [0101 03 't] 01020304050607] c000 c000 c000"
	data := wire(spelling)
	var r relay
	r.pass(t, V5, data[:len(data)-6])
	for _, field := range [][]byte{r.publish.Topic, r.publish.Properties, r.publish.Payload} {
		if AppendUserProperty(field, "", ""); !bytes.Equal(data, wire(spelling)) {
			t.Fatalf("appending to %x changed the input", field)
		}
	}
}

func TestParsePropertiesRefusesWhatIsNotForwarded(t *testing.T) {
	for _, spelling := range []string{"23 0001", "02 00000001", "26 'k"} {
		if _, err := ParseProperties(wire(spelling)); reasonOf(err) != MalformedPacket {
			t.Errorf("%s: got %v", spelling, err)
		}
	}
}
