package core

import (
	"fmt"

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
	Count int64  `json:"count"`
	AsOf  string `json:"as_of,omitempty"` // of a preview
}

// moment is an AsOf.
type moment struct {
	run, at store.Time
	seq     store.Seq
}

const momentFormat = "%x-%x-%x"

// momentOf returns the present, unless the scope has an AsOf.
func (b *Broker) momentOf(scope Scope) (moment, error) {
	m := moment{b.startedAt, b.now, b.store.NextSeq()}
	if scope.AsOf == "" {
		return m, nil
	}
	if _, err := fmt.Sscanf(scope.AsOf, momentFormat, &m.run, &m.at, &m.seq); err != nil || m.seq > b.store.NextSeq() || m.run != b.startedAt {
		return m, refuse(ErrConflict, "as_of is not from a preview since the broker last started, so nothing was changed; preview again")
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
