package admin

import (
	"context"

	"github.com/limpet-mqtt/limpet/edge/logs"
)

// DeadLetter is a message that a bridge's upstream would not take.
type DeadLetter struct {
	Topic string `json:"topic"`
	// Data is what a Site fills in, and Payload what the API shows of it.
	Data []byte `json:"-"`
	Payload
	Retain     bool    `json:"retain"`
	Priority   int     `json:"priority"`
	AgeSeconds float64 `json:"age_seconds"`
	Reason     string  `json:"reason"`
}

// BridgeRequest names the bridge that a request is about.
type BridgeRequest struct {
	Name string `json:"name"`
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
	if c.badQuery != nil {
		return c.badQuery
	}
	letters, err := s.site.DeadLetters(c.ctx, name, limit)
	shown := make([]DeadLetter, len(letters))
	for i, letter := range letters {
		letter.Payload = newPayload(letter.Data, payloadLimit)
		shown[i] = letter
	}
	return c.reply(shown, err)
}

func (s *Server) retryDeadLetters(c *call) error {
	return s.onDeadLetters(c, "retry dead letters", s.site.RetryDeadLetters)
}

func (s *Server) clearDeadLetters(c *call) error {
	return s.onDeadLetters(c, "clear dead letters", s.site.ClearDeadLetters)
}

func (s *Server) onDeadLetters(c *call, change string, do func(context.Context, string) (int64, error)) error {
	var r BridgeRequest
	if err := c.decode(&r, bodyMax); err != nil {
		return err
	}
	c.changes(change, logs.Text("bridge", r.Name))
	count, err := do(c.ctx, r.Name)
	if err == nil && count > 0 {
		err = s.broker.Sync(c.ctx)
	}
	return c.counted(count, err)
}
