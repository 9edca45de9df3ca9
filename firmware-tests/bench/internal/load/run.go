package load

import (
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// Filter matches the topics that sensors publish on by default.
const Filter = "sensors/#"

const (
	batchMessages = 128 // the most that one publisher sends in one write
	// quiet is how long QoS 0 messages that have not come are waited for.
	quiet = time.Second
)

// Traffic describes what the sensors publish. It ends at Count or Duration.
type Traffic struct {
	Publishers int
	TLS        *tls.Config
	QoS        byte
	Retain     bool
	Window     int // unacknowledged messages per publisher, above QoS 0
	Lead       int // if set, how many messages the slowest subscriber may be behind
	Rate       int // if set, messages a second; the publishers take turns
	Count      int
	Duration   time.Duration
	// Topic, if set, appends the topic of the nth message.
	Topic          func(dst []byte, n int) []byte
	MeasureLatency bool
}

// number counts messages across the publishers, which take turns.
func (t *Traffic) number(id readingID) int { return id.seq*t.Publishers + id.sensor }

// Outcome is what happened in a run. Its times count from the start.
type Outcome struct {
	Published     int
	Delivered     int // to all subscribers together
	FirstDelivery time.Duration
	Elapsed       time.Duration // until the last delivery or acknowledgement
	Latencies     []time.Duration
}

type run struct {
	traffic     Traffic
	script      *script
	outcome     Outcome
	publishers  []*publisher
	subscribers []*subscriber
	start       time.Time
	polls       []unix.PollFd // subscribers first
	buffer      []byte
}

func newRun(traffic Traffic) *run {
	r := &run{traffic: traffic}
	r.script = newScript(&r.traffic)
	return r
}

// Publish sends the traffic, and takes over the subscribers' connections to
// receive it. Above QoS 0 it is an error unless each of them gets every message.
func Publish(addr string, traffic Traffic, subscribers ...*Conn) (Outcome, error) {
	r := newRun(traffic)
	defer r.close()
	for sensor := range traffic.Publishers {
		conn, err := Connect(addr, Session{ID: fmt.Sprint("sensor-", sensor), TLS: traffic.TLS})
		if err != nil {
			return Outcome{}, err
		}
		s, err := conn.detach()
		if err != nil {
			return Outcome{}, err
		}
		r.publishers = append(r.publishers, &publisher{socket: s, run: r, sensor: sensor})
	}
	err := r.loop(subscribers)
	return r.outcome, err
}

// Drain receives all that QoS 1 traffic published while the subscriber was away.
func Drain(subscriber *Conn, traffic Traffic, published int) (Outcome, error) {
	r := newRun(traffic)
	r.outcome.Published = published
	defer r.close()
	err := r.loop([]*Conn{subscriber})
	return r.outcome, err
}

// Prepare generates the readings now, so that no run is charged for it.
func Prepare() { tails() }

func (r *run) loop(subscribers []*Conn) error {
	for _, conn := range subscribers {
		s, err := conn.detach()
		if err != nil {
			return err
		}
		r.subscribers = append(r.subscribers, &subscriber{socket: s, run: r, next: make([]int, r.traffic.Publishers)})
	}
	r.buffer = make([]byte, readBytes)
	r.start = time.Now()

	// The first round reads every socket, for what came with its handshake.
	r.polls = make([]unix.PollFd, len(r.subscribers)+len(r.publishers))
	for i := range r.polls {
		r.polls[i].Revents = unix.POLLIN
	}
	for {
		if err := r.serveSubscribers(); err != nil {
			return fmt.Errorf("subscriber: %w", err)
		}
		if err := r.servePublishers(); err != nil {
			return fmt.Errorf("publisher: %w", err)
		}
		if over, err := r.over(); over {
			return err
		}
		if _, err := unix.Poll(r.polls, r.timeoutMillis()); err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func readable(p unix.PollFd) bool { return p.Revents&^unix.POLLOUT != 0 }

// serveSubscribers empties their sockets before anything more is published, so
// that the generator is never the slow reader.
func (r *run) serveSubscribers() error {
	before := r.outcome.Delivered
	for i, s := range r.subscribers {
		r.outcome.Delivered -= s.received
		if err := s.serve(r.buffer, readable(r.polls[i])); err != nil {
			return err
		}
		r.outcome.Delivered += s.received
		r.polls[i] = s.pollFor(false)
	}
	if r.outcome.Delivered > before {
		r.outcome.Elapsed = time.Since(r.start)
		if before == 0 {
			r.outcome.FirstDelivery = r.outcome.Elapsed
		}
	}
	return nil
}

func (r *run) servePublishers() error {
	now := time.Since(r.start)
	behind := r.slowest()
	polls := r.polls[len(r.subscribers):]
	for i, p := range r.publishers {
		flushed := len(p.unsent) == 0
		if readable(polls[i]) {
			if _, err := p.read(r.buffer, p.handle); err != nil {
				return err
			}
			r.outcome.Elapsed = time.Since(r.start)
		}
		if flushed && !p.pinged {
			count := min(r.allowance(p, now, behind), batchMessages)
			p.publish(count)
			r.outcome.Published += count
			if r.finished(p, now) {
				p.unsent, p.pinged = append(p.unsent, typePingreq, 0), true
			}
		}
		if err := p.flush(); err != nil {
			return err
		}
		polls[i] = p.pollFor(!p.pinged && r.allowance(p, now, behind) > 0)
	}
	return nil
}

// share is how many of the first n messages are p's.
func (r *run) share(p *publisher, n int) int {
	return (n + r.traffic.Publishers - 1 - p.sensor) / r.traffic.Publishers
}

func (r *run) finished(p *publisher, now time.Duration) bool {
	if r.traffic.Count > 0 {
		return p.sent == r.share(p, r.traffic.Count)
	}
	return now >= r.traffic.Duration
}

// allowance is how many messages p may send now.
func (r *run) allowance(p *publisher, now time.Duration, slowest int) int {
	n := math.MaxInt
	if r.traffic.QoS > 0 {
		n = r.traffic.Window - (p.sent - p.acknowledged)
	}
	if r.traffic.Lead > 0 {
		n = min(n, r.traffic.Lead-(r.outcome.Published-slowest))
	}
	if r.traffic.Rate > 0 {
		n = min(n, r.share(p, 1+int(now.Seconds()*float64(r.traffic.Rate)))-p.sent)
	}
	if r.traffic.Count > 0 {
		n = min(n, r.share(p, r.traffic.Count)-p.sent)
	}
	return n
}

// slowest is how far the subscriber that is furthest behind has come.
func (r *run) slowest() int {
	passed := r.outcome.Published
	for _, s := range r.subscribers {
		passed = min(passed, s.passed)
	}
	return passed
}

func (r *run) timeoutMillis() int {
	if r.traffic.Rate > 0 {
		return 1
	}
	return 100
}

func (r *run) over() (bool, error) {
	silence := time.Since(r.start) - r.outcome.Elapsed
	for _, p := range r.publishers {
		if !p.done() {
			if silence > patience+r.traffic.Duration {
				return true, fmt.Errorf("the broker stopped answering sensor %d after %d messages", p.sensor, p.sent)
			}
			return false, nil
		}
	}
	missing := r.outcome.Published - r.slowest()
	if missing == 0 || r.traffic.QoS == 0 && silence > quiet {
		return true, nil
	}
	if silence > patience {
		return true, fmt.Errorf("%d of %d acknowledged messages never arrived", missing, r.outcome.Published)
	}
	return false, nil
}

func (r *run) close() {
	for _, p := range r.publishers {
		p.close()
	}
	for _, s := range r.subscribers {
		s.close()
	}
}
