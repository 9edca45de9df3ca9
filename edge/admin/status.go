package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/stats"
)

// healthTimeout is how long the core has to answer a health check.
const healthTimeout = 5 * time.Second

// Status is everything on the overview.
type Status struct {
	Time    time.Time    `json:"time"`
	Healthy bool         `json:"healthy"`
	Alarms  []edge.Alarm `json:"alarms"`
	stats.Broker
	Memory  Memory          `json:"memory"`
	Rates   Rates           `json:"rates"`
	Wear    Wear            `json:"wear"`
	Reload  json.RawMessage `json:"reload"`
	Bridges json.RawMessage `json:"bridges"`
	Serial  json.RawMessage `json:"serial"`
}

// Memory is the broker's budget, and what the whole process takes.
type Memory struct {
	stats.Memory
	ResidentBytes int64 `json:"resident_bytes"`
}

// health is the answer of /healthz. Anyone may ask, so it has only names.
type health struct {
	OK       bool     `json:"ok"`
	Problems []string `json:"problems"`
}

func (s *Server) health(ctx context.Context) health {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	problems, err := s.ops.Health(ctx)
	if err != nil {
		problems = []string{"core"}
	}
	return health{OK: len(problems) == 0, Problems: problems}
}

func (s *Server) showHealth(c *call) error {
	if found := s.health(c.ctx); found.OK {
		c.send(http.StatusOK, found)
	} else {
		c.send(http.StatusServiceUnavailable, found)
	}
	return nil
}

func (s *Server) showStatus(c *call) error { return c.reply(s.Status(c.ctx)) }

// Status returns what GET /status does.
func (s *Server) Status(ctx context.Context) (Status, error) {
	st, err := s.broker.Stats(ctx)
	if err != nil {
		return Status{}, err
	}
	now := sampleOf(&st)
	return Status{
		Time: now.Time, Healthy: s.health(ctx).OK, Alarms: s.broker.Alarms(), Broker: st,
		Memory: Memory{st.Memory, now.ResidentBytes}, Rates: s.history.rates(now), Wear: s.history.wear(now),
		Reload: s.site.LastReload(), Bridges: s.site.Bridges(), Serial: s.site.SerialPorts(),
	}, nil
}

// residentBytes falls back, where there is no /proc, on what Go's runtime holds.
func residentBytes() int64 {
	if text, err := os.ReadFile("/proc/self/statm"); err == nil {
		var size, pages int64
		if _, err := fmt.Sscan(string(text), &size, &pages); err == nil {
			return pages * int64(os.Getpagesize())
		}
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return int64(memory.Sys - memory.HeapReleased)
}
