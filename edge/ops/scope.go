package ops

import (
	"context"
	"fmt"

	"github.com/limpet-mqtt/limpet/edge/internal/core"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// Scope makes a change that destroys things a preview, or confines it to what a
// preview showed.
type Scope struct {
	Preview bool `json:"preview,omitempty"`
	// AsOf comes from the preview. Whatever has come since then is left alone.
	AsOf string `json:"as_of,omitempty"`
}

// Count is how much a change has destroyed, or would.
type Count struct {
	Count int64 `json:"count"`
	// SharedMessages are queued for shared subscriptions that lose their last member.
	SharedMessages int64  `json:"shared_messages,omitempty"`
	AsOf           string `json:"as_of,omitempty"` // of a preview
}

// moment is an AsOf.
type moment struct {
	run, at store.Time
	seq     store.Seq
}

const momentFormat = "%x-%x-%x"

// momentOf returns the present, unless the scope has an AsOf.
func (o Operator) momentOf(scope Scope) (moment, error) {
	m := moment{o.inside.StartedAt(), o.inside.Now(), o.inside.Store().NextSeq()}
	if scope.AsOf == "" {
		return m, nil
	}
	if _, err := fmt.Sscanf(scope.AsOf, momentFormat, &m.run, &m.at, &m.seq); err != nil || m.seq > o.inside.Store().NextSeq() || m.run != o.inside.StartedAt() {
		return m, core.Refuse(core.ErrConflict, "as_of is not from a preview since the broker last started, so nothing was changed; preview again")
	}
	return m, nil
}

// shownBy returns the AsOf for an answer.
func (m moment) shownBy(scope Scope) string {
	if !scope.Preview {
		return ""
	}
	return fmt.Sprintf(momentFormat, m.run, m.at, m.seq)
}

// foundEmpty reports whether all that a queue holds has come since the moment.
func (m moment) foundEmpty(q *store.Queue) bool {
	return q.Oldest() != store.Forever && q.Oldest() > m.at
}

// AsOfSeq returns the AsOf for a preview of the messages up to and including a Seq.
// A bare Seq would not do, as a crash lets those that were not stored be given out again.
func (o Operator) AsOfSeq(through uint64) string {
	return moment{run: o.inside.StartedAt(), seq: store.Seq(through)}.shownBy(Scope{Preview: true})
}

// SeqAsOf undoes AsOfSeq, unless the broker has restarted since.
func (o Operator) SeqAsOf(ctx context.Context, asOf string) (through uint64, _ error) {
	m, err := core.Get(ctx, o.broker, func() (moment, error) { return o.momentOf(Scope{AsOf: asOf}) })
	return uint64(m.seq), err
}
