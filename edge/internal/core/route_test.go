package core

import (
	"testing"

	"github.com/limpet-mqtt/limpet/edge/store"
)

func TestAdmit(t *testing.T) {
	stored, flowing := plan{needsDisk: true}, plan{needsDisk: true, caughtUp: true}
	for name, tc := range map[string]struct {
		plan plan
		room store.Room
		// For a publisher that can still wait, one that has waited enough, and none.
		want [3]admission
	}{
		"nothing to store":           {plan{}, store.Full, [3]admission{accept, accept, accept}},
		"room on disk":               {stored, store.Free, [3]admission{accept, accept, accept}},
		"a busy disk":                {stored, store.Busy, [3]admission{wait, reject, bypass}},
		"a full disk":                {stored, store.Full, [3]admission{reject, reject, bypass}},
		"a busy disk, all online":    {flowing, store.Busy, [3]admission{wait, bypass, bypass}},
		"a full disk, all online":    {flowing, store.Full, [3]admission{bypass, bypass, bypass}},
		"a queue at its limit":       {plan{limit: overQueuedBytes}, store.Free, [3]admission{reject, reject, accept}},
		"a slow client's memory":     {plan{limit: overMemory, draining: true}, store.Free, [3]admission{wait, reject, accept}},
		"overflow, with a full disk": {plan{needsDisk: true, draining: true}, store.Full, [3]admission{wait, reject, bypass}},
	} {
		p := &tc.plan
		got := [3]admission{admit(p, tc.room, true, true), admit(p, tc.room, false, true), admit(p, tc.room, false, false)}
		if got != tc.want {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}
