package admin

import (
	"github.com/limpet-mqtt/limpet/edge/logs"
	"github.com/limpet-mqtt/limpet/edge/ops"
)

// AlarmRequest names the alarm that a request is about.
type AlarmRequest struct {
	Name string `json:"name"`
}

func (s *Server) listAlarms(c *call) error { return c.reply(s.broker.Alarms(), nil) }

func (s *Server) clearAlarm(c *call, r AlarmRequest) error {
	c.changes("clear alarm", logs.Text("alarm", r.Name))
	return c.counted(ops.Count{Count: 1}, s.broker.DismissAlarm(c.ctx, r.Name))
}
