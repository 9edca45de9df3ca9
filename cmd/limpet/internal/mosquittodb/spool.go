package mosquittodb

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/bridge"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

// localPrefix starts the id of a bridge's local end, unless local_clientid named it.
// The id upstream follows, which by default is the host's name, a dot and the bridge's.
const localPrefix = "local."

// A spool is where a bridge's backlog goes.
type spool struct {
	bridge *bridge.Settings
	// orphan says that the config lacks the bridge.
	orphan bool
}

func (s *spool) forwards(name string) bool {
	return slices.ContainsFunc(outFilters(s.bridge), func(filter string) bool { return topic.Match(filter, name) })
}

// spoolUp makes the spool with its first message.
func (l *loader) spoolUp(ctx context.Context, s *spool, m message, retain bool) error {
	options, name := s.bridge.Spool(), s.bridge.Name
	if l.report.Backlogs[name]++; l.report.Backlogs[name] == 1 {
		options.MaxQueuedBytes, options.WhenFull = 0, edge.Reject
		client, err := l.to.Broker.OpenClient(ctx, options)
		if err != nil {
			return err
		}
		client.Close()
		if s.orphan {
			l.report.Orphans = append(l.report.Orphans, name)
		}
	}
	return l.to.Enqueue(ctx, l.forLimpet(m), edge.Copy{ClientID: options.ID, QoS: 1, Retain: retain})
}

// findSpools finds the clients that are the local ends of bridges. The file does not mark them, so they are known by their ids, or
// else by subscribing as a bridge does to just what a bridge forwards.
func (l *loader) findSpools(context.Context) error {
	seed := maphash.MakeSeed()
	filterSums, err := l.filterSums(seed)
	if err != nil {
		return err
	}
	ends := make([]string, len(l.config.Bridges)) // the client of each
	claim := func(fits func(id string, b *bridge.Settings) bool) error {
		return l.file.clients(func(c client) error {
			for i := range ends {
				if ends[i] == "" && !slices.Contains(ends, c.id) && fits(c.id, &l.config.Bridges[i]) {
					ends[i] = c.id
				}
			}
			return nil
		})
	}
	if err := claim(func(id string, b *bridge.Settings) bool { return id == localPrefix+b.ClientID }); err != nil {
		return err
	}
	err = claim(func(id string, b *bridge.Settings) (fits bool) {
		var sum uint64
		for _, filter := range outFilters(b) {
			sum += maphash.String(seed, filter)
		}
		return sum != 0 && sum == filterSums[maphash.String(seed, id)]
	})
	if err != nil {
		return err
	}
	return l.file.clients(func(c client) error {
		i := slices.Index(ends, c.id)
		if c.id == "" || i < 0 && (!strings.HasPrefix(c.id, localPrefix) || filterSums[maphash.String(seed, c.id)] == 0) {
			return nil
		}
		s := &spool{bridge: &bridge.Settings{Name: guessName(c.id)}, orphan: true}
		if i < 0 { // The host may have been renamed.
			i = slices.IndexFunc(l.config.Bridges, func(b bridge.Settings) bool { return b.Name == s.bridge.Name })
		}
		if i >= 0 {
			s = &spool{bridge: &l.config.Bridges[i]}
		}
		l.spools = append(l.spools, s)
		l.sessions[c.id] = session{id: s.bridge.Spool().ID, spool: s}
		return l.fitsSessions(len(l.spools))
	})
}

// filterSums adds up, by the hash of each client's id, the hashes of the filters
// that it holds with a bridge's options.
func (l *loader) filterSums(seed maphash.Seed) (map[uint64]uint64, error) {
	sums := map[uint64]uint64{}
	return sums, each(l.file, subscriptionChunk, (*fields).subscription, func(sub subscription) error {
		if sub.noLocal() && sub.retainAsPublished() {
			sums[maphash.String(seed, sub.client)] += maphash.String(seed, sub.filter)
		}
		return l.fitsSessions(len(sums))
	})
}

func (l *loader) fitsSessions(count int) error {
	if count > l.limits.MaxSessions {
		return fmt.Errorf("%w: at limits.max_sessions", edge.ErrNoRoom)
	}
	return nil
}

func outFilters(b *bridge.Settings) (filters []string) {
	for _, rule := range b.Out {
		filters = append(filters, rule.LocalPrefix+rule.Filter)
	}
	slices.Sort(filters)
	return slices.Compact(filters)
}

// guessName names the spool of a bridge that the config lacks.
func guessName(clientID string) string {
	const longest = 64
	name := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '_' {
			return r
		}
		return '-'
	}, clientID[strings.LastIndexByte(clientID, '.')+1:])
	if name == "" {
		return "mosquitto"
	}
	return name[:min(len(name), longest)]
}
