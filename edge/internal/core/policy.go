package core

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/store"
	"github.com/limpet-mqtt/limpet/edge/topic"
)

// policy is the settings that apply to a session, with every default filled in.
type policy struct {
	user, clientID string // whom it is for

	kind       Kind // zero leaves the session's own
	durability Durability
	maxExpiry  time.Duration
	window     int
	queueQoS0  bool
	whenFull   WhenFull
	queue      store.Policy
}

func newPolicies(s *Settings) []*policy {
	policies := make([]*policy, 0, len(s.Sessions.Profiles)+1)
	for i := range s.Sessions.Profiles {
		policies = append(policies, newPolicy(s, &s.Sessions.Profiles[i]))
	}
	return append(policies, newPolicy(s, &Profile{}))
}

func newPolicy(s *Settings, p *Profile) *policy {
	base := &s.Sessions
	whenFull := cmp.Or(p.WhenFull, base.WhenFull)
	return &policy{
		user: p.User, clientID: p.ClientID, kind: p.Type,
		durability: cmp.Or(p.Durability, s.Storage.Durability),
		maxExpiry:  cmp.Or(p.MaxExpiry, base.MaxExpiry),
		window:     min(cmp.Or(p.MaxInflight, base.MaxInflight), math.MaxUint16),
		queueQoS0:  *cmp.Or(p.QueueQoS0, &base.QueueQoS0),
		whenFull:   whenFull,
		queue:      store.Policy{MaxBytes: cmp.Or(p.MaxQueuedBytes, base.MaxQueuedBytes), DropOldest: whenFull == DropOldest},
	}
}

func (d Durability) saferThan(other Durability) bool { return d < other }

// policyFor returns the first that matches.
func (b *Broker) policyFor(who *store.Identity) *policy {
	for _, p := range b.policies[:len(b.policies)-1] {
		isUser := p.user == who.User && AuthMethod(who.AuthMethod) != Anonymous
		if (p.user == "" || isUser) && (p.clientID == "" || matchPattern(p.clientID, who.ClientID)) {
			return p
		}
	}
	return b.policies[len(b.policies)-1]
}

// matchPattern reports whether s fits a pattern in which * stands for anything.
func matchPattern(pattern, s string) bool {
	literal, pattern, wild := strings.Cut(pattern, "*")
	s, ok := strings.CutPrefix(s, literal)
	if !ok || !wild {
		return ok && s == ""
	}
	for {
		if literal, pattern, wild = strings.Cut(pattern, "*"); !wild {
			return strings.HasSuffix(s, literal)
		}
		if _, s, ok = strings.Cut(s, literal); !ok {
			return false
		}
	}
}

// stores reports whether the session is to survive a restart.
func (p *policy) stores(who *store.Identity) bool { return who.Expiry > 0 && p.durability != Memory }

// applyPolicy brings the session in line with the settings.
func (s *Session) applyPolicy() {
	b := s.broker
	s.policy = s.choosePolicy()
	s.queue.SetPolicy(s.policy.queue)
	stores := s.policy.stores(&s.Identity)
	switch {
	case stores && !s.queue.Stored():
		s.savedAt = s.queue.Persist(b.now)
	case !stores && s.Expiry > 0 && s.queue.Load().Count == 0:
		s.savedAt = max(s.savedAt, s.queue.Forget())
	}
	s.keepWill()
	if stores {
		s.eachGroup(func(g *group) { g.persistFor(s) })
	}
	if s.conn == nil {
		s.schedule()
	}
	if s.conn != nil || s.Receiving() {
		s.Wake()
	}
}

func (s *Session) choosePolicy() *policy {
	switch {
	case Kind(s.Kind) == Bridge, s.options != nil:
		return s.inProcessPolicy()
	case s.group != nil:
		return s.group.raise(*s.broker.policyFor(&s.Identity))
	default:
		return s.broker.policyFor(&s.Identity)
	}
}

// inProcessPolicy follows the client's options, not the profiles. A spool that
// nobody has opened yet gives up nothing, so that a restart never trims it.
func (s *Session) inProcessPolicy() *policy {
	options := ClientOptions{WhenFull: Reject}
	if s.abandoned {
		options = ClientOptions{}
	} else if s.options != nil {
		options = *s.options
	}
	p := newPolicy(&s.broker.settings, &Profile{
		MaxQueuedBytes: cmp.Or(options.MaxQueuedBytes, math.MaxInt64), WhenFull: options.WhenFull, QueueQoS0: new(false),
	})
	p.queue.Spool = Kind(s.Kind) == Bridge && !s.abandoned
	p.queue.Sample = s.Family == OperatorFamily
	return p
}

// ruleFor returns the first topic rule that matches, or an empty one. $SYS is never stored.
func (b *Broker) ruleFor(name []byte) (rule TopicRule) {
	for i := range b.settings.Topics {
		if topic.Match(b.settings.Topics[i].Filter, name) {
			rule = b.settings.Topics[i]
			break
		}
	}
	if isSystemTopic(name) {
		rule.Durability = Memory
	}
	return rule
}

// durability returns how a message is kept for this session, given what its
// topic's rule says.
func (s *Session) durability(byTopic Durability) Durability {
	if !s.queue.Stored() || !s.policy.stores(&s.Identity) {
		return Memory
	}
	return cmp.Or(byTopic, s.policy.durability)
}
