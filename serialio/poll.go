package serialio

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/telemetry"
	"github.com/limpet-mqtt/limpet/serialio/internal/modbus"
	"github.com/limpet-mqtt/limpet/serialio/internal/tty"
)

// The topics of a Modbus device are its own topic and, below that:
const (
	availabilityLevel = "availability"
	unitsLevel        = "units"
	setLevel          = "set"    // after a point's name
	resultLevel       = "result" // likewise
)

// poll is the Modbus master on an open device.
func (p *port) poll(ctx context.Context, device *tty.Device) error {
	p.readBy = time.Time{} // Units speak only when asked.
	p.ready()
	return p.plan.poller.Run(ctx, countedWire{device, p.monitor}, p)
}

type countedWire struct {
	device  *tty.Device
	monitor *monitor
}

func (w countedWire) Read(ctx context.Context, buf []byte, wait time.Duration) (int, error) {
	n, err := w.device.Read(ctx, buf, wait)
	if n > 0 {
		w.monitor.update(func(s *Status) { s.BytesIn += uint64(n) })
	}
	return n, err
}

func (w countedWire) Write(data []byte, deadline time.Time) error {
	w.monitor.update(func(s *Status) { s.BytesOut += uint64(len(data)) })
	return w.device.Write(data, deadline)
}

// Polled implements modbus.Observer.
func (p *port) Polled(unit int, r telemetry.Reading, refusals []error) {
	device := p.plan.Devices[unit]
	cause := ""
	for _, refusal := range refusals {
		cause = refusal.Error()
		p.monitor.rejected(sample(device.Topic, nil, fmt.Errorf("%s: %w", device.Name, refusal)))
	}
	p.setUnit(unit, Online, cause, func(u *UnitStatus) {
		u.Exceptions += uint64(len(refusals))
		u.Readings += uint64(min(1, len(r.Fields)))
	})
	if len(r.Fields) == 0 {
		return
	}
	if err := p.publishReading(p.plan.unitComposers[unit], r); err != nil {
		p.monitor.rejected(sample(device.Topic, telemetry.AppendObject(nil, r.Fields), err))
	}
}

// Missed implements modbus.Observer.
func (p *port) Missed(unit int, cause error, offline bool) {
	device := p.plan.Devices[unit]
	state := p.monitor.snapshot().Units[unit].State
	if offline {
		state = Offline
	}
	silence, isSilence := errors.AsType[*modbus.NoReply](cause)
	damaged := isSilence && len(silence.Instead) > 0
	if damaged {
		p.monitor.rejected(sample(device.Topic, fmt.Appendf(nil, "% x", silence.Instead), fmt.Errorf("%s: %w", device.Name, cause)))
	}
	p.setUnit(unit, state, cause.Error(), func(u *UnitStatus) {
		if damaged {
			u.BadReplies++
		} else {
			u.Timeouts++
		}
	})
}

func (p *port) setUnit(unit int, state State, cause string, count func(*UnitStatus)) {
	changed := false
	p.monitor.update(func(s *Status) {
		u := &s.Units[unit]
		changed = u.set(state, cause)
		count(u)
	})
	if changed || p.owesNews {
		p.announce()
	}
}

// writeResult answers a write. ID repeats the one in the request, if any.
type writeResult struct {
	OK    bool            `json:"ok"`
	ID    json.RawMessage `json:"id,omitempty"`
	Error string          `json:"error,omitempty"`
}

// writePoint obeys a message on DEVICE/POINT/set, and answers on DEVICE/POINT/result.
func (p *port) writePoint(plan *plan, d edge.Delivery) error {
	base := strings.TrimSuffix(d.Topic, "/"+setLevel)
	slash := strings.LastIndexByte(base, '/')
	unit := slices.IndexFunc(plan.Devices, func(device Device) bool { return slash >= 0 && device.Topic == base[:slash] })
	if unit < 0 {
		return errTopicChanged
	}
	value, id, err := parseWrite(d.Payload)
	var deadline time.Time
	if err == nil {
		deadline, err = plan.commandDeadline(d)
	}
	if err == nil && p.device.Load() == nil {
		err = errPortClosed
	}
	if err == nil {
		err = plan.poller.Write(plan.ctx, unit, base[slash+1:], value, deadline)
	}
	result := writeResult{OK: err == nil, ID: id}
	if err != nil {
		result.Error = err.Error()
	}
	payload, _ := json.Marshal(result) // The id has been parsed as JSON.
	p.publish(edge.Message{Topic: base + "/" + resultLevel, Payload: payload, QoS: 1}, time.Now().Add(publishWait), false)
	return err
}

// parseWrite reads a bare value, a JSON string, or {"value": ..., "id": ...}.
func parseWrite(payload []byte) (value string, id json.RawMessage, err error) {
	const payloadBytesMax = 2048
	if len(payload) > payloadBytesMax {
		return "", nil, fmt.Errorf("a write can be at most %d bytes long", payloadBytesMax)
	}
	if bytes.HasPrefix(bytes.TrimSpace(payload), []byte("{")) {
		var request struct{ Value, ID json.RawMessage }
		if json.Unmarshal(payload, &request) != nil || request.Value == nil || string(request.Value) == "null" {
			return "", request.ID, errors.New(`send the value alone, or as in {"value": 21.5, "id": "a"}`)
		}
		payload, id = request.Value, request.ID
	}
	if !bytes.HasPrefix(payload, []byte(`"`)) || json.Unmarshal(payload, &value) != nil {
		value = string(payload)
	}
	return value, id, nil
}

// unitsJSON maps the device's points to their units. It is empty if none has one.
func (d Device) unitsJSON() string {
	var fields []telemetry.Field
	for _, point := range d.Points {
		if point.Unit != "" {
			fields = append(fields, telemetry.Field{Name: point.Name, Value: telemetry.String(point.Unit)})
		}
	}
	if fields == nil {
		return ""
	}
	return string(telemetry.AppendObject(nil, fields))
}
