package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/limpet-mqtt/limpet/bridge"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/sleep"
)

const (
	lookInterval = 5 * time.Second
	// reportGap is for upstreams that take one retained message a second on a topic.
	reportGap = time.Second
	// heartbeat spaces the reports of a site where nothing changes.
	heartbeat = 6 * time.Hour
	// Changes are reported at once until changeBurst are used up, and one more
	// is earned every changeInterval.
	changeBurst    = 10
	changeInterval = 15 * time.Minute
	// saveInterval spares the card where a link flaps.
	saveInterval = 10 * time.Minute
)

// A reporter keeps TOPIC/health true, and answers requests for diagnostics.
type reporter struct {
	*Agent
	chronicle *chronicle
	savedAt   time.Time

	sent   Health
	sentOn *bridge.Channel
	sentAt time.Time
	// spentUntil is when every report of a change will have been earned back.
	spentUntil time.Time

	failures  int // in a row
	notBefore time.Time
}

func (a *Agent) report(ctx context.Context) {
	r := &reporter{Agent: a, chronicle: openChronicle(a.DataDir, a.BootID)}
	defer func() {
		r.chronicle.Running = nil
		r.saveEvents()
	}()
	for {
		var next <-chan time.Time
		if s := r.settings.Load(); s != nil {
			r.look(ctx, s)
			next = time.After(lookInterval)
		}
		select {
		case envelope := <-r.requests:
			r.answer(ctx, envelope)
		case <-r.news:
		case <-next:
		case <-ctx.Done():
			return
		}
	}
}

func (r *reporter) look(ctx context.Context, s *Settings) {
	l := r.link.Load()
	h, err := r.Site.Observe(ctx)
	if err != nil {
		return // The broker is stopping.
	}
	c := r.chronicle
	c.noteLink(l != nil, h.Bridges.causeOf(s.Bridge))
	c.noteAlarms(h.Alarms)
	c.noteDrops(h.Dropped)
	if c.unsaved && time.Since(r.savedAt) >= saveInterval {
		r.saveEvents()
	}
	events := c.recent()
	r.events.Store(&events)

	h.NodeID, h.Time, h.Presence = s.NodeID, time.Now().UTC().Truncate(time.Second), s.presence
	h.Push, h.Rejected, h.Events = r.Latest(), r.rejected.Load(), events
	h.Alarms, h.MoreAlarms = shortList(h.Alarms)
	if l != nil && !time.Now().Before(r.notBefore) && r.due(l, &h) {
		r.send(ctx, l, h)
		sleep.For(ctx, reportGap)
	}
}

func shortList(alarms []edge.Alarm) (listed []edge.Alarm, more int) {
	listed = []edge.Alarm{}
	for _, alarm := range alarms[:min(len(alarms), listedMax)] {
		listed = append(listed, edge.Alarm{Name: clip(alarm.Name), Message: clip(alarm.Message), Since: alarm.Since})
	}
	return listed, len(alarms) - len(listed)
}

// due decides whether to report, and charges for a change. A connection is paced
// by the bridge's back-off, and a push by the operator, so those are free.
func (r *reporter) due(l *bridge.Channel, h *Health) bool {
	now := time.Now()
	if l != r.sentOn || h.Push != r.sent.Push || now.Sub(r.sentAt) >= heartbeat {
		return true
	}
	drained := h.Backlog.Messages*10 < r.sent.Backlog.Messages
	if !drained && h.resembles(&r.sent) || r.spentUntil.Sub(now) > (changeBurst-1)*changeInterval {
		return false
	}
	if r.spentUntil.Before(now) {
		r.spentUntil = now
	}
	r.spentUntil = r.spentUntil.Add(changeInterval)
	return true
}

// send backs off after failures, since an upstream may hang up on a topic that
// it forbids, and the bridge's own messages must still get through.
func (r *reporter) send(ctx context.Context, l *bridge.Channel, h Health) {
	payload, err := json.Marshal(h)
	if err == nil {
		err = r.publish(ctx, l, healthLeaf, payload, true)
	}
	if err == nil {
		r.sent, r.sentOn, r.sentAt, r.failures = h, l, time.Now(), 0
		r.Site.ClearAlarm("fleet/health")
		return
	}
	r.failures++
	if r.failures > 2 && ctx.Err() == nil {
		r.notBefore = time.Now().Add(min(lookInterval<<min(r.failures, 10), changeInterval))
		r.Site.RaiseAlarm("fleet/health", fmt.Sprintf("the upstream does not take this gateway's health (%v); let it publish retained messages below fleet.topic", err))
	}
}

func (r *reporter) saveEvents() {
	if err := saveJSON(r.DataDir, eventsName, r.chronicle); err != nil {
		r.quiet.Warn("recent events will be forgotten at a restart", "cause", err)
	}
	r.savedAt, r.chronicle.unsaved = time.Now(), false
}

// answer sends the request's id, and then the archive.
func (r *reporter) answer(ctx context.Context, envelope []byte) {
	s := r.settings.Load()
	if s == nil {
		return
	}
	o, err := s.accept(envelope, diagnoseOrder, r.state.Load().DiagnoseSerial)
	if err == nil {
		err = r.save(func(s *state) { s.DiagnoseSerial = o.serial })
	}
	var archive []byte
	if err == nil {
		archive, err = r.Site.Diagnose(ctx)
	}
	if err == nil {
		err = r.publish(ctx, r.link.Load(), diagnosticsLeaf, append([]byte(idOf(envelope)), archive...), false)
	}
	if err != nil {
		r.reject(envelope, err)
		return
	}
	r.Log.Info("diagnostics were sent upstream", "bytes", len(archive))
}
