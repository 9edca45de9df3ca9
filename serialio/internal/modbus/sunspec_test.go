package modbus

import (
	"context"
	"encoding/binary"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// bank is a device that has these holding registers from base on.
type bank struct {
	base     int
	data     []byte
	requests int
	// ignores says that it does not answer a read of what it lacks.
	ignores bool
}

func (*bank) Expect(byte, []Span) {}

func (b *bank) Exchange(_ context.Context, _ byte, r Request) ([]byte, error) {
	b.requests++
	at := 2 * (int(binary.BigEndian.Uint16(r.PDU[1:])) - b.base)
	switch {
	case at >= 0 && at+r.DataBytes <= len(b.data):
		return b.data[at:][:r.DataBytes], nil
	case b.ignores:
		return nil, &NoReply{}
	}
	return nil, Exception(2)
}

func sunSpecData(registers ...uint16) []byte {
	data := []byte(sunSpecMarker)
	for _, r := range registers {
		data = binary.BigEndian.AppendUint16(data, r)
	}
	return data
}

// outcomes records each poll as its payload or its problem.
type outcomes []string

func (o *outcomes) Polled(_ int, r telemetry.Reading, refusals []error) {
	if r.Fields == nil {
		*o = append(*o, errors.Join(refusals...).Error())
	} else {
		*o = append(*o, string(telemetry.AppendObject(nil, r.Fields)))
	}
}

func (o *outcomes) Missed(int, error, bool) { *o = append(*o, "missed") }

// pollerOn returns a function that polls once.
func pollerOn(t testing.TB, b *bank) func() string {
	point := func(name string, address int, scale *int, models ...int) Point {
		return Point{Name: name, Table: HoldingRegisters, Address: address, Count: 1, Scale: 1, ScaleAddress: scale, Models: models}
	}
	p := NewPoller([]Unit{{Timeout: time.Second, MaxGap: 125, MaxRegisters: 125, Points: []Point{
		point("power", 2, new(3), 101, 103), point("state", 4, nil, 103), point("power", 3, nil, 203),
	}}}, time.Minute)
	p.transport = b
	p.forgetModels(p.units[0])
	return func() string {
		var got outcomes
		if err := p.poll(t.Context(), p.units[0], &got); err != nil {
			t.Fatal(err)
		}
		return got[0]
	}
}

func TestSunSpecModelsAreFound(t *testing.T) {
	for _, c := range []struct {
		bank bank
		want string
	}{
		{bank{base: 40000, data: sunSpecData(1, 1, 0, 103, 3, 1234, 0xFFFF, 4, 0xFFFF, 0)}, `{"power":123.4,"state":4}`},
		{bank{base: 0, data: sunSpecData(103, 2, 5, 1)}, `{"power":50}`},
		{bank{base: 50000, data: sunSpecData(203, 2, 0, 7)}, `{"power":7}`},
		{bank{data: sunSpecData(101, 2, 1, 0, 1, 0, 203, 2, 0, 2, 203, 2, 0, 3)}, `{"power":1,"meter_power":2,"meter2_power":3}`},
		{bank{data: sunSpecData(1, 0, 124, 0, 103, 0xFFFF)}, "it has [1 124]"},
		{bank{data: make([]byte, 100)}, "no SunSpec marker"},
	} {
		if got := pollerOn(t, &c.bank)(); !strings.Contains(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestSunSpecOnADeviceThatIgnoresWrongAddresses(t *testing.T) {
	poll := pollerOn(t, &bank{base: 50000, data: sunSpecData(203, 2, 0, 7, 0xFFFF, 0), ignores: true})
	if got := poll() + " " + poll() + " " + poll(); got != `missed missed {"power":7}` {
		t.Errorf("got %s", got)
	}
}

func TestModelsThatMoveAreNotMisread(t *testing.T) {
	b := &bank{base: 40000, data: sunSpecData(103, 3, 1, 0, 4, 0xFFFF, 0)}
	poll := pollerOn(t, b)
	poll()
	if b.requests = 0; poll() != `{"power":1,"state":4}` || b.requests != 1 {
		t.Errorf("a poll took %d requests", b.requests)
	}
	b.data = sunSpecData(1, 1, 0, 103, 3, 2, 0, 4)
	if moved, after := poll(), poll(); moved != errModelsMoved.Error() || after != `{"power":2,"state":4}` {
		t.Errorf("got %s, and then %s", moved, after)
	}
}

func FuzzSunSpec(f *testing.F) {
	f.Add(sunSpecData(1, 1, 0, 103, 3, 1234, 0xFFFF, 4, 203, 2, 0, 7)[4:])
	f.Fuzz(func(t *testing.T, models []byte) {
		b := &bank{base: 50000, data: append([]byte(sunSpecMarker), models...)}
		if pollerOn(t, b)(); b.requests > len(sunSpecBases)+3*modelsMax {
			t.Errorf("%d requests", b.requests)
		}
	})
}
