package serialio

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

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
	if err == nil && p.connection.Load() == nil {
		err = errPortClosed
	}
	if err == nil {
		err = plan.poller.Write(plan.ctx, unit, base[slash+1:], value, deadline)
	}
	p.answer(base, id, err)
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
