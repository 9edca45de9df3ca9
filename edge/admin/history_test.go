package admin

import (
	"testing"
	"time"
)

// steady is a gateway that receives 10 messages and writes 100 bytes a second.
func steady(uptime int) point {
	return point{Time: time.Unix(int64(uptime), 0), UptimeSeconds: float64(uptime), Received: uint64(10 * uptime), written: int64(100 * uptime)}
}

func TestHistoryStaysBoundedAndGivesTheRates(t *testing.T) {
	const end = 3 * daySeconds
	var h history
	for uptime := 0; uptime < end; uptime += sampleSeconds {
		h.add(steady(uptime))
	}
	if len(h.recent) > historySeconds/sampleSeconds+2 || len(h.hourly) > 26 {
		t.Fatalf("%d recent and %d hourly samples are kept", len(h.recent), len(h.hourly))
	}
	now := steady(end + 2)
	if got := h.rates(now); got != (Rates{Received: 10}) {
		t.Errorf("rates: %+v", got)
	}
	if got := h.wear(now); got.BytesPerDay != 100*daySeconds || got.WindowSeconds < daySeconds || got.WindowSeconds > daySeconds+hourSeconds {
		t.Errorf("wear: %+v", got)
	}
	for _, s := range h.upTo(now) {
		if s != steady(int(s.UptimeSeconds)) || s.UptimeSeconds < end-historySeconds {
			t.Fatalf("a wrong sample: %+v", s)
		}
	}
}

func TestAQuietSpellIsFlat(t *testing.T) {
	var h history
	h.add(steady(0))
	h.add(steady(5))
	now := steady(5)
	now.UptimeSeconds = 2 * daySeconds
	if rates, wear := h.rates(now), h.wear(now); rates != (Rates{}) || wear.BytesPerDay > 500 {
		t.Errorf("got %+v and %+v", rates, wear)
	}
	if got := h.upTo(now); len(got) != 2 || got[0].UptimeSeconds != now.UptimeSeconds-historySeconds || got[0].Received != now.Received {
		t.Errorf("samples: %+v", got)
	}
}
