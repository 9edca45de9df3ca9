package admin

import (
	"slices"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/edge/stats"
)

// In seconds of uptime, which unlike the wall clock never steps.
const (
	sampleSeconds  = 5
	historySeconds = 15 * 60
	hourSeconds    = 60 * 60
	daySeconds     = 24 * hourSeconds
	// wearSecondsMin keeps the first few writes of a run from being scaled up too far.
	wearSecondsMin = 10 * 60
)

// point is a sample on the charts. Its counters run from the start.
type point struct {
	Time            time.Time `json:"time"`
	UptimeSeconds   float64   `json:"uptime_seconds"`
	Received        uint64    `json:"received"`
	Sent            uint64    `json:"sent"`
	Dropped         uint64    `json:"dropped"`
	BacklogMessages int64     `json:"backlog_messages"`
	BacklogBytes    int64     `json:"backlog_bytes"`
	ResidentBytes   int64     `json:"resident_bytes"`

	written, commits int64
}

// chart is samples, oldest first.
type chart struct {
	Samples []point `json:"samples"`
}

// Rates is in messages a second.
type Rates struct {
	Received float64 `json:"received"`
	Sent     float64 `json:"sent"`
	Dropped  float64 `json:"dropped"`
}

// Wear is what the disk is put through.
type Wear struct {
	BytesPerDay   int64   `json:"bytes_per_day"`
	CommitsPerDay int64   `json:"commits_per_day"`
	WindowSeconds float64 `json:"window_seconds"`
}

func sampleOf(st *stats.Broker) point {
	m := &st.Messages
	return point{
		Time: time.Now().UTC().Truncate(time.Millisecond), UptimeSeconds: st.UptimeSeconds,
		Received: m.Received.Total, Sent: m.Sent.Total, Dropped: m.Dropped.Total(),
		BacklogMessages: st.Backlog.Messages, BacklogBytes: st.Backlog.Bytes, ResidentBytes: residentBytes(),
		written: st.Storage.WrittenBytes, commits: st.Storage.Commits,
	}
}

// history has the samples of the last minutes, and one for each hour of the last
// day. Each list keeps one from before its span.
type history struct {
	mu             sync.Mutex
	recent, hourly []point
}

// recordHistory samples while messages flow, and sleeps while none do.
func (s *Server) recordHistory() {
	for {
		st, err := s.broker.Stats(s.ctx)
		if err != nil {
			return
		}
		sample, sampledAt := sampleOf(&st), time.Now()
		s.history.add(sample)
		if s.broker.AwaitTraffic(s.ctx, sample.Received+sample.Sent) != nil {
			return
		}
		if quiet := time.Since(sampledAt).Seconds(); quiet >= sampleSeconds {
			// This marks the end of the quiet spell, so that what follows is not spread over it.
			sample.UptimeSeconds, sampledAt = sample.UptimeSeconds+quiet, time.Now()
			s.history.add(sample)
		}
		select {
		case <-time.After(sampleSeconds*time.Second - time.Since(sampledAt)):
		case <-s.ctx.Done():
			return
		}
	}
}

func (h *history) add(sample point) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.recent = append(since(h.recent, sample.UptimeSeconds-historySeconds), sample)
	if n := len(h.hourly); n == 0 || sample.UptimeSeconds-h.hourly[n-1].UptimeSeconds >= hourSeconds {
		h.hourly = append(since(h.hourly, sample.UptimeSeconds-daySeconds), sample)
	}
}

// since returns the samples from the last one at or before an uptime.
func since(samples []point, uptime float64) []point {
	for len(samples) > 1 && samples[1].UptimeSeconds <= uptime {
		samples = samples[1:]
	}
	return samples
}

// start returns the first of since, or now if there is none before now.
func start(samples []point, now point, secondsAgo float64) point {
	if samples = since(samples, now.UptimeSeconds-secondsAgo); len(samples) > 0 && samples[0].UptimeSeconds < now.UptimeSeconds {
		return samples[0]
	}
	return now
}

func (h *history) rates(now point) Rates {
	h.mu.Lock()
	defer h.mu.Unlock()
	then := start(h.recent, now, sampleSeconds)
	elapsed := now.UptimeSeconds - then.UptimeSeconds
	rate := func(count uint64) float64 { return float64(count) / min(max(elapsed, 1), 2*sampleSeconds) }
	rates := Rates{Received: rate(now.Received - then.Received), Sent: rate(now.Sent - then.Sent)}
	if rates.Received+rates.Sent > 0 || elapsed <= 2*sampleSeconds {
		// Otherwise they expired at some time in a quiet spell.
		rates.Dropped = rate(now.Dropped - then.Dropped)
	}
	return rates
}

func (h *history) wear(now point) Wear {
	h.mu.Lock()
	defer h.mu.Unlock()
	then := start(h.hourly, now, daySeconds)
	window := now.UptimeSeconds - then.UptimeSeconds
	perDay := func(count int64) int64 { return int64(float64(count) * daySeconds / max(window, wearSecondsMin)) }
	return Wear{BytesPerDay: perDay(now.written - then.written), CommitsPerDay: perDay(now.commits - then.commits), WindowSeconds: window}
}

// upTo returns the span that ends with now, dated by today's clock.
func (h *history) upTo(now point) []point {
	h.mu.Lock()
	defer h.mu.Unlock()
	from := now.UptimeSeconds - historySeconds
	samples := slices.Clone(since(h.recent, from))
	samples = slices.DeleteFunc(samples, func(s point) bool { return s.UptimeSeconds >= now.UptimeSeconds })
	if len(samples) > 1 && samples[0].UptimeSeconds < from && samples[0].Received+samples[0].Sent != samples[1].Received+samples[1].Sent {
		samples = samples[1:] // Only a quiet spell can be cut to fit.
	}
	for i := range samples {
		s := &samples[i]
		s.UptimeSeconds = max(s.UptimeSeconds, from)
		s.Time = now.Time.Add(time.Duration((s.UptimeSeconds-now.UptimeSeconds)*1000) * time.Millisecond)
	}
	return append(samples, now)
}

func (s *Server) showHistory(c *call) error {
	st, err := s.broker.Stats(c.ctx)
	if err != nil {
		return err
	}
	return c.reply(chart{s.history.upTo(sampleOf(&st))}, nil)
}
