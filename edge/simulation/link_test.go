package simulation

import (
	"io"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

const listener = "simulated"

// network is how a client's links behave.
type network struct {
	latency time.Duration
	piece   int // the most that arrives at once, or zero for a whole read
	buffer  int // the most that the broker can write ahead, or zero for no limit
}

// link is one connection, with the bytes that are on their way in each direction.
type link struct {
	*world
	network
	conn   *edge.Conn
	owner  *client
	client *client // its owner, until that lets go

	up, down           []byte
	upMoves, downMoves bool
	unparsed           []byte
	dialedAt           time.Duration
	deafUntil          time.Duration

	paused, full bool
	hungUp       bool // by the client; the broker learns of it after the bytes before
	closed       bool // by the broker
}

func (w *world) dial(c *client) *link {
	l := &link{world: w, network: c.network, owner: c, client: c, dialedAt: w.now}
	w.links = append(w.links, l)
	w.enter()
	l.conn = w.broker.Accept(l, edge.Peer{Listener: listener})
	return l
}

func (l *link) RemoteAddr() string { return "simulated" }

func (l *link) Write(p []byte) int {
	if l.closed {
		return len(p)
	}
	n := len(p)
	if l.buffer > 0 {
		n = min(n, l.buffer-len(l.down))
	}
	l.down, l.full = append(l.down, p[:n]...), n < len(p)
	if l.client != nil && l.client.online {
		l.client.session.servedAt = l.now
	}
	l.moveDown()
	return n
}

func (l *link) PauseReads(paused bool) {
	l.paused = paused
	l.moveUp()
}

func (l *link) Close() {
	l.closed = true
	l.links = slices.DeleteFunc(l.links, func(other *link) bool { return other == l })
	l.moveDown()
}

// sever is the end of the broker's side. Some of what it wrote may still arrive.
func (l *link) sever() {
	l.down = l.down[:l.random.IntN(len(l.down)+1)]
	l.Close()
}

func (l *link) send(packet []byte) {
	l.up = append(l.up, packet...)
	l.moveUp()
}

// hangUp closes the client's side in order.
func (l *link) hangUp() {
	l.client, l.hungUp = nil, true
	l.moveUp()
}

// abandon loses what is under way. Unless noticed, the broker is told nothing.
func (l *link) abandon(noticed bool) {
	l.client, l.up = nil, nil
	if noticed {
		l.hangUp()
	}
}

// readBytes is the most that the real driver reads at once.
const readBytes = 64 << 10

func (l *link) cut(data []byte, most int) (piece, rest []byte) {
	n := min(len(data), most)
	if l.piece > 0 {
		n = min(n, 1+l.random.IntN(l.piece))
	}
	return data[:n], data[n:]
}

func (l *link) moveUp() {
	if l.upMoves || len(l.up) == 0 && !l.hungUp {
		return
	}
	l.upMoves = true
	l.after(grain+l.upTo(l.latency), func() {
		if l.upMoves = false; l.closed || l.paused {
			return
		}
		if l.enter(); len(l.up) > 0 {
			var piece []byte
			piece, l.up = l.cut(l.up, l.conn.Readable(readBytes))
			if len(piece) > 0 {
				l.conn.Receive(piece)
			}
			l.moveUp()
		} else if l.hungUp {
			l.conn.Lost(io.EOF)
		}
	})
}

func (l *link) moveDown() {
	if l.downMoves || len(l.down) == 0 && !l.closed {
		return
	}
	l.downMoves = true
	l.after(max(l.deafUntil-l.now, grain)+l.upTo(l.latency), func() {
		l.downMoves = false
		switch {
		case l.client == nil:
		case len(l.down) == 0:
			l.client.lost()
		default:
			var piece []byte
			piece, l.down = l.cut(l.down, readBytes)
			l.arrive(piece)
			l.moveDown()
		}
		if l.full && !l.closed && len(l.down) <= l.buffer/2 {
			l.full = false
			l.enter()
			l.conn.Writable()
		}
	})
}

// arrive hands the client the packets that piece completes.
func (l *link) arrive(piece []byte) {
	l.unparsed = append(l.unparsed, piece...)
	for l.client != nil {
		h, complete, err := mqtt.ParseHeader(l.unparsed)
		if l.must(err); !complete || len(l.unparsed) < h.Size+h.Length {
			return
		}
		body := l.unparsed[h.Size : h.Size+h.Length]
		l.unparsed = l.unparsed[h.Size+h.Length:]
		l.client.handle(h, body)
	}
}
