package ops

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/internal/core"
	"github.com/limpet-mqtt/limpet/edge/stats"
)

// bytesPerEffort is how much text a search reads for the cost of one session.
const bytesPerEffort = 32

// SessionQuery picks and orders sessions. A zero field, but for Limit, excludes none.
type SessionQuery struct {
	// Search is part of a client id, user or address, in any case.
	Search    string
	Connected *bool
	Type      core.Kind
	// Queued leaves out the sessions whose queue is empty.
	Queued     bool
	Sort       SortKey
	Descending bool
	// Limit is described in one turn, so it should stay at a thousand or so.
	Offset, Limit int
}

// SortKey is what sessions are ordered by. Zero is the client id, which also breaks ties.
type SortKey uint8

// The orders of a list of sessions.
const (
	ByClientID SortKey = iota + 1
	ByQueuedMessages
	ByQueuedBytes
	ByOldestAge
	ByLastSeen
	ByReceived
	BySent
	ByDropped
)

var sortKeyNames = []string{"", "client_id", "queued_messages", "queued_bytes", "oldest_age", "last_seen", "received", "sent", "dropped"}

// UnmarshalText implements encoding.TextUnmarshaler.
func (key *SortKey) UnmarshalText(text []byte) error { return core.ParseName(key, sortKeyNames, text) }

// SessionPage is part of the answer to a SessionQuery.
type SessionPage struct {
	// Total is how many sessions match.
	Total    int           `json:"total"`
	Sessions []SessionInfo `json:"sessions"`
}

// listed is all that sorting needs of a session.
type listed struct {
	clientID string
	rank     int64
}

// Sessions lists sessions. The core only copies their ranks, a few each turn;
// the sorting is done on the caller's goroutine.
func (o Operator) Sessions(ctx context.Context, q SessionQuery) (SessionPage, error) {
	q.prepare()
	matches, err := core.Ask(ctx, o.broker, func(answer func([]listed, error)) {
		matches := make([]listed, 0, len(o.inside.Sessions()))
		o.inside.Sweep(func(s *core.Session) int {
			if q.matches(s) {
				matches = append(matches, listed{s.ClientID, q.Sort.rank(s)})
			}
			return 1 + (len(s.ClientID)+len(s.User))/bytesPerEffort
		}, func() { answer(matches, nil) })
	})
	if err != nil {
		return SessionPage{}, err
	}
	from := min(q.Offset, len(matches))
	to := min(from+q.Limit, len(matches))
	slices.SortFunc(matches, q.compare)
	wanted := matches[from:to]
	return core.Get(ctx, o.broker, func() (SessionPage, error) {
		page := SessionPage{Total: len(matches), Sessions: make([]SessionInfo, 0, len(wanted))}
		for _, match := range wanted {
			if s := o.inside.Sessions()[match.clientID]; s != nil {
				page.Sessions = append(page.Sessions, o.describe(s))
			}
		}
		return page, nil
	})
}

func (q *SessionQuery) prepare() { q.Search = strings.ToLower(strings.TrimSpace(q.Search)) }

func (q *SessionQuery) matches(s *core.Session) bool {
	switch {
	case q.Connected != nil && *q.Connected != s.Connected(),
		q.Type != 0 && q.Type != s.Type(),
		q.Queued && s.Queue().Load().Count == 0:
		return false
	default:
		return q.Search == "" || q.finds(s.ClientID) || q.finds(s.User) || q.findsAddress(s.Address)
	}
}

// findsAddress leaves out the port, which is random, unless the search asks for one.
func (q *SessionQuery) findsAddress(address string) bool {
	if port := strings.LastIndexByte(address, ':'); port >= 0 && !strings.Contains(q.Search, ":") {
		address = address[:port]
	}
	return q.finds(address)
}

func (q *SessionQuery) finds(text string) bool {
	return strings.Contains(strings.ToLower(text), q.Search)
}

func (q *SessionQuery) compare(a, b listed) int {
	order := cmp.Compare(a.rank, b.rank)
	if q.Sort <= ByClientID {
		order = strings.Compare(a.clientID, b.clientID)
	}
	switch {
	case order == 0:
		return strings.Compare(a.clientID, b.clientID)
	case q.Descending:
		return -order
	default:
		return order
	}
}

// rank does not depend on the turn in which it is read.
func (key SortKey) rank(s *core.Session) (rank int64) {
	received, sent := s.Traffic()
	switch key {
	case ByQueuedMessages:
		return s.Queue().Load().Count
	case ByQueuedBytes:
		return s.Queue().Load().Bytes
	case ByOldestAge:
		return -int64(s.Queue().Oldest())
	case ByLastSeen:
		if s.Connected() {
			return math.MaxInt64
		}
		return int64(s.DisconnectedAt)
	case ByReceived:
		return int64(stats.CountsOf(received).Total)
	case BySent:
		return int64(stats.CountsOf(sent).Total)
	case ByDropped:
		for _, count := range s.Queue().Drops() {
			rank += int64(count)
		}
	case ByClientID:
	}
	return rank
}
