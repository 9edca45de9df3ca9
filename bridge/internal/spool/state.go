package spool

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/internal/upstream"
)

// retiredRoutesMax bounds the saved state. A message whose route is forgotten becomes a dead letter.
const retiredRoutesMax = 32

// State is what a bridge remembers across restarts, in the note of the spool's
// main session. Its slices and maps are replaced, never changed in place.
type State struct {
	History
	Used upstream.Usage `json:"used,omitzero"`
	// Windows has the summaries whose readings have left the spool.
	Windows json.RawMessage `json:"windows,omitempty"`
	// Subscribed lists the filters that the upstream's session may hold.
	Subscribed []string `json:"subscribed,omitempty"`
	// Dialects has what is known of each URL.
	Dialects map[string]upstream.Negotiation `json:"dialects,omitempty"`
	// Retired routes are no longer in the config, the latest first. They still
	// say where to send what was queued under them.
	Retired Routes `json:"retired,omitempty"`
	Current Routes `json:"current,omitempty"`
}

// History is what has happened to a link. Its times are marks of the broker's
// clock, or zero.
type History struct {
	DownSince    time.Duration `json:"down_since,omitempty"`
	LastDelivery time.Duration `json:"last_delivery,omitempty"`
	// Contacts has for each URL a time before which it has nothing left for the bridge.
	Contacts map[string]time.Duration `json:"contacts,omitempty"`
	// Dropped counts the inbound messages that were discarded, by reason.
	Dropped map[string]uint64 `json:"dropped,omitempty"`
}

// State returns the saved state.
func (s *Spool) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// Save changes the saved state. That costs a commit, unless nothing changed.
func (s *Spool) Save(change func(*State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.state)
	note, _ := json.Marshal(s.state) // these types always encode
	if !bytes.Equal(note, s.Main.Note()) {
		s.Main.SaveNote(note)
	}
}

// adopt makes routes the current ones.
func (s *State) adopt(current Routes) {
	var retired Routes
	for _, r := range slices.Concat(s.Current, s.Retired) {
		same := func(other Route) bool { return other.Filter == r.Filter }
		if !slices.ContainsFunc(current, same) && !slices.ContainsFunc(retired, same) {
			retired = append(retired, r)
		}
	}
	s.Current, s.Retired = current, retired[:min(len(retired), retiredRoutesMax)]
}
