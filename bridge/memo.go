package bridge

import (
	"bytes"
	"encoding/json"
	"slices"
	"sync"

	"github.com/limpet-mqtt/limpet/edge"
)

// retiredRoutesMax bounds the memo. A message whose route is forgotten becomes a dead letter.
const retiredRoutesMax = 32

// A memo is what a bridge remembers across restarts. It is the note of the
// spool's main session, and is written only when it changes.
type memo struct {
	client *edge.Client

	mu     sync.Mutex
	stored []byte
	facts  facts
}

type facts struct {
	Used tally `json:"used,omitzero"`
	// Subscribed lists the filters that the upstream's session may hold.
	Subscribed []string `json:"subscribed,omitempty"`
	// Retired routes are no longer in the config, the latest first. They still
	// say where to send what was queued under them.
	Retired routes `json:"retired,omitempty"`
	Current routes `json:"current,omitempty"`
}

func loadMemo(client *edge.Client) *memo {
	m := &memo{client: client, stored: client.Note()}
	if json.Unmarshal(m.stored, &m.facts) != nil {
		m.facts = facts{} // there is none yet
	}
	return m
}

func (m *memo) update(change func(*facts)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.facts)
	note, _ := json.Marshal(m.facts) // these types always encode
	if !bytes.Equal(note, m.stored) {
		m.stored = note
		m.client.SaveNote(note)
	}
}

// adopt makes routes the current ones, and returns those retired so far.
func (m *memo) adopt(current routes) (retired routes) {
	m.update(func(f *facts) {
		for _, r := range slices.Concat(f.Current, f.Retired) {
			same := func(other route) bool { return other.Filter == r.Filter }
			if !slices.ContainsFunc(current, same) && !slices.ContainsFunc(retired, same) {
				retired = append(retired, r)
			}
		}
		retired = retired[:min(len(retired), retiredRoutesMax)]
		f.Current, f.Retired = current, retired
	})
	return retired
}

func (m *memo) routes() routes {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.facts.Current
}

func (m *memo) subscribed() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.facts.Subscribed)
}

func (m *memo) setSubscribed(filter string, subscribed bool) {
	m.update(func(f *facts) {
		switch i := slices.Index(f.Subscribed, filter); {
		case subscribed && i < 0:
			f.Subscribed = appendBounded(f.Subscribed, filter, 2*rulesMax)
		case !subscribed && i >= 0:
			f.Subscribed = slices.Delete(f.Subscribed, i, i+1)
		}
	})
}

func (m *memo) used() tally {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.facts.Used
}

// noteUsed stores the day's bytes once they are step or more past what is stored.
func (m *memo) noteUsed(today tally, step int64) {
	unnoted := today.Bytes
	if stored := m.used(); stored.Day == today.Day {
		unnoted -= stored.Bytes
	}
	if unnoted >= step {
		m.update(func(f *facts) { f.Used = today })
	}
}
