package admin

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/limpet-mqtt/limpet/edge/logs"
	"github.com/limpet-mqtt/limpet/edge/ops"
)

// DeadLetter is a message that a bridge's upstream would not take.
type DeadLetter struct {
	ID            uint64 `json:"id"`
	Topic         string `json:"topic"`
	UpstreamTopic string `json:"upstream_topic,omitempty"`
	Payload
	Retain     bool    `json:"retain"`
	Priority   int     `json:"priority"`
	AgeSeconds float64 `json:"age_seconds"`
	Reason     string  `json:"reason"`
}

// DeadLetterRequest picks a bridge's dead letters: all, or the one with an ID.
type DeadLetterRequest struct {
	Name string `json:"name"`
	ID   uint64 `json:"id,omitempty"`
	ops.Scope
}

func (s *Server) reload(c *call) error {
	c.changes("reload") // The gateway logs how it went.
	return c.reply(s.site.Reload(), nil)
}

func (s *Server) revert(c *call) error {
	c.changes("revert to the local config")
	return c.reply(s.site.Revert(c.ctx))
}

func (s *Server) diagnose(c *call) error {
	archive, err := s.site.Diagnose(c.ctx)
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/gzip")
	c.w.Header().Set("Content-Disposition", `attachment; filename="limpet-diagnostics.tar.gz"`)
	_, _ = c.w.Write(archive) // A caller that has gone needs no answer.
	return nil
}

func (s *Server) listBridges(c *call) error { return c.reply(s.site.Bridges(), nil) }

func (s *Server) listSerialPorts(c *call) error { return c.reply(s.site.SerialPorts(), nil) }

func (s *Server) listDeadLetters(c *call) error {
	name, limit, payloadLimit := c.text("name"), c.number("limit", 100, 1, PageMax), c.payloadLimit()
	after, err := strconv.ParseUint(cmp.Or(c.text("after"), "0"), 10, 63)
	if c.badQuery != nil {
		return c.badQuery
	} else if err != nil {
		return failf(invalid, "after must be the id of a dead letter")
	}
	return c.reply(s.site.DeadLetters(c.ctx, name, after, limit, payloadLimit))
}

func (s *Server) retryDeadLetters(c *call, r DeadLetterRequest) error {
	return s.onDeadLetters(c, r, "retry dead letters", s.site.RetryDeadLetters)
}

func (s *Server) clearDeadLetters(c *call, r DeadLetterRequest) error {
	return s.onDeadLetters(c, r, "clear dead letters", s.site.ClearDeadLetters)
}

func (s *Server) onDeadLetters(c *call, r DeadLetterRequest, change string, do func(ctx context.Context, bridge string, from, through uint64) (int64, error)) error {
	if r.Preview {
		return c.reply(s.countDeadLetters(c.ctx, r))
	}
	var through uint64
	if r.AsOf != "" {
		var err error
		if through, err = s.ops.SeqAsOf(c.ctx, r.AsOf); err != nil {
			return err
		}
	}
	c.changes(change, logs.Text("bridge", r.Name))
	count, err := do(c.ctx, r.Name, r.ID, cmp.Or(r.ID, through))
	if err == nil && count > 0 {
		err = s.broker.Sync(c.ctx)
	}
	return c.counted(ops.Count{Count: count}, err)
}

// countDeadLetters has the highest ID so far as its AsOf.
func (s *Server) countDeadLetters(ctx context.Context, r DeadLetterRequest) (ops.Count, error) {
	count, through, err := s.site.CountDeadLetters(ctx, r.Name)
	if err == nil && r.ID != 0 {
		var found []DeadLetter
		found, err = s.site.DeadLetters(ctx, r.Name, r.ID-1, 1, payloadDefault)
		count = int64(len(slices.DeleteFunc(found, func(l DeadLetter) bool { return l.ID != r.ID })))
	}
	return ops.Count{Count: count, AsOf: s.ops.AsOfSeq(max(through, 1))}, err
}
