package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/ops"
	"github.com/limpet-mqtt/limpet/edge/stats"
)

const (
	// dropReportDelay is how soon after a message a reader hears what it missed.
	dropReportDelay = time.Second
	// heartbeatInterval lets each end tell that the other has gone.
	heartbeatInterval = 5 * time.Second
)

var errLoggedOut = errors.New("logged out")

// stream is a response made of server-sent events.
type stream struct {
	w            http.ResponseWriter
	client       *edge.Client
	payloadLimit int
	loggedIn     func() bool
	dropped      uint64 // as last reported
}

func (s *Server) watch(c *call) error {
	filter, retained, payloadLimit := c.text("filter"), c.flag("retained", true), c.payloadLimit()
	if c.badQuery != nil {
		return c.badQuery
	}
	if c.role == reader {
		select {
		case s.readers <- struct{}{}:
			defer func() { <-s.readers }()
		default:
			return failf(busy, "the read-only token has %d live views open already; close one, or use an MQTT client", readersMax)
		}
	}
	select {
	case s.watchers <- struct{}{}:
		defer func() { <-s.watchers }()
	default:
		return failf(busy, "%d live views are open already; close one, or use an MQTT client", watchersMax)
	}
	client, deliveries, err := s.ops.Watch(c.ctx, filter, retained)
	if err != nil {
		return err
	}
	defer client.Close()

	ctx, cancel := context.WithCancel(c.r.Context()) // No time limit, but one for each write.
	defer cancel()
	if c.access != nil {
		defer context.AfterFunc(c.access.revoked, cancel)()
	}
	c.w.Header().Set("Content-Type", "text/event-stream")
	c.w.Header().Set("X-Accel-Buffering", "no")
	if c.r.Method == http.MethodGet {
		out := stream{w: c.w, client: client, payloadLimit: payloadLimit}
		out.loggedIn = func() bool { return s.stillLoggedIn(c) }
		out.run(ctx, deliveries)
	}
	return nil
}

// run returns when the reader has gone, logged out or is too slow, or ctx ends.
func (s *stream) run(ctx context.Context, deliveries <-chan edge.Delivery) {
	timer, reportDue := time.NewTimer(heartbeatInterval), false
	defer timer.Stop()
	for err := s.send("ready", struct{}{}); err == nil; {
		if len(deliveries) == 0 && http.NewResponseController(s.w).Flush() != nil {
			return
		}
		select {
		case d, open := <-deliveries:
			if !open {
				return
			}
			err = s.send("message", newMessage(&d, s.payloadLimit))
			s.client.Ack(d.Claim)
			if !reportDue {
				reportDue = true
				timer.Reset(dropReportDelay)
			}
		case <-timer.C:
			err, reportDue = s.reportDrops(ctx), false
			timer.Reset(heartbeatInterval)
		case <-ctx.Done():
			return
		}
	}
}

// reportDrops sends a comment if there are no new ones.
func (s *stream) reportDrops(ctx context.Context) error {
	backlog, err := s.client.Backlog(ctx)
	if err != nil {
		return err
	}
	if dropped := stats.Drops(backlog.Dropped).Total(); dropped > s.dropped {
		s.dropped = dropped
		return s.send("dropped", ops.Count{Count: int64(dropped)})
	}
	return s.write(":\n\n")
}

func (s *stream) send(event string, data any) error {
	line, err := json.Marshal(data)
	if err != nil {
		return err
	}
	return s.write("event: %s\ndata: %s\n\n", event, line)
}

func (s *stream) write(format string, args ...any) error {
	if !s.loggedIn() {
		return errLoggedOut
	}
	_, err := fmt.Fprintf(patientWriter{s.w}, format, args...)
	return err
}
