package configs

import (
	"cmp"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/bridge"
	"github.com/limpet-mqtt/limpet/configs/internal/bind"
	"github.com/limpet-mqtt/limpet/configs/internal/document"
	"github.com/limpet-mqtt/limpet/edge"
)

// retention is the keys of a config that decide how long a queued message is kept.
type retention struct {
	Durability edge.Durability `config:"durability"`
	MaxSize    int64           `config:"max_size,size,auto"`
	// MaxBytes is what MaxSize came to.
	MaxBytes int64                `config:"max_bytes"`
	MinFree  int64                `config:"min_free,size"`
	Sessions edge.SessionSettings `config:"sessions"`
	Topics   []edge.TopicRule     `config:"topic"`
	Spools   []spoolRetention     `config:"spool"`
	ACLs     []aclRetention       `config:"acl"`
}

type spoolRetention struct {
	Session            string          `config:"session"`
	MaxQueuedBytes     int64           `config:"max_queued_bytes,size,unlimited"`
	WhenFull           edge.WhenFull   `config:"when_full"`
	MaxDeadLetterBytes int64           `config:"max_dead_letter_bytes"`
	Rules              []ruleRetention `config:"rule"`
}

type ruleRetention struct {
	Filter string        `config:"filter,verbatim"`
	TTL    time.Duration `config:"ttl"`
}

// Retention returns, as text for Keeping, what c promises queued messages. It is
// given what c does not tell: the store's limit in bytes, and the sessions that
// are spools. One whose bridge has been removed is promised everything.
func (c *Config) Retention(maxBytes int64, spools []string) string {
	r := retention{c.Storage.Durability, c.Storage.MaxSize, maxBytes, c.Storage.MinFree, c.Sessions, c.Topics, nil, c.retainedACLs()}
	for i := range c.Bridges {
		b := &c.Bridges[i]
		queue := c.spoolPolicy(b)
		spool := spoolRetention{b.Spool().ID, queue.maxBytes, queue.whenFull, b.MaxDeadLetterBytes, nil}
		for _, rule := range b.Out {
			spool.Rules = append(spool.Rules, ruleRetention{rule.LocalPrefix + rule.Filter, rule.TTL})
		}
		r.Spools = append(r.Spools, spool)
	}
	for _, id := range spools {
		if c.bridgeOf(id) == nil {
			r.Spools = append(r.Spools, spoolRetention{Session: id, MaxQueuedBytes: edge.Unlimited, WhenFull: edge.Reject})
		}
	}
	return bind.Print(bind.Sections(&r))
}

func (c *Config) bridgeOf(session string) *bridge.Settings {
	for i := range c.Bridges {
		if b := &c.Bridges[i]; b.Spool().ID == session {
			return b
		}
	}
	return nil
}

// Keeping returns c with an earlier retention wherever c could discard a message
// that this would have kept. The result's Held names those places.
func (c *Config) Keeping(text string) *Config {
	var earlier retention
	valid := text != ""
	root, err := document.Parse("", []byte(text), func(document.Position, string) { valid = false })
	if err == nil {
		decoder := bind.Decoder{Positions: map[string]document.Position{}, Report: func(string, document.Position, string) { valid = false }}
		bind.Decode(&decoder, "", root, &earlier)
	}
	if err != nil || !valid {
		return c
	}
	kept := *c
	kept.Held = nil
	kept.keepSessions(&earlier)
	kept.keepTopics(&earlier)
	kept.keepACLs(earlier.ACLs)
	kept.Bridges = slices.Clone(c.Bridges)
	for _, spool := range earlier.Spools {
		if b := kept.bridgeOf(spool.Session); b != nil {
			kept.keepSpool(b, spool)
		}
	}
	kept.keepStorage(&earlier)
	return &kept
}

// A queuePolicy is what one kind of queue keeps.
type queuePolicy struct {
	expiry   time.Duration
	maxBytes int64
	whenFull edge.WhenFull
	inMemory bool
}

// keepsLess does not count a lower limit that only refuses new messages.
func (p queuePolicy) keepsLess(earlier queuePolicy) bool {
	return p.expiry < earlier.expiry || p.inMemory && !earlier.inMemory ||
		p.whenFull == edge.DropOldest && (earlier.whenFull != edge.DropOldest || p.maxBytes < earlier.maxBytes)
}

// policiesOf returns the table's own policy, and then each profile's.
func policiesOf(s *edge.SessionSettings) []queuePolicy {
	all := []queuePolicy{{s.MaxExpiry, s.MaxQueuedBytes, s.WhenFull, false}}
	for _, p := range s.Profiles {
		all = append(all, queuePolicy{
			cmp.Or(p.MaxExpiry, s.MaxExpiry), cmp.Or(p.MaxQueuedBytes, s.MaxQueuedBytes), cmp.Or(p.WhenFull, s.WhenFull), p.Durability == edge.Memory,
		})
	}
	return all
}

func (c *Config) spoolPolicy(b *bridge.Settings) queuePolicy {
	return queuePolicy{maxBytes: cmp.Or(b.MaxQueuedBytes, edge.Unlimited), whenFull: cmp.Or(b.WhenFull, c.Sessions.WhenFull)}
}

func (c *Config) keepSessions(earlier *retention) {
	was := &earlier.Sessions
	// Unless the profiles match the same sessions, any session may have moved to any.
	sameSessions := slices.EqualFunc(c.Sessions.Profiles, was.Profiles, func(a, b edge.Profile) bool { return a.User == b.User && a.ClientID == b.ClientID })
	before := policiesOf(was)
	for i, now := range policiesOf(&c.Sessions) {
		if sameSessions && now.keepsLess(before[i]) || !sameSessions && slices.ContainsFunc(before, now.keepsLess) {
			s := &c.Sessions
			s.MaxExpiry, s.MaxQueuedBytes, s.WhenFull, s.Profiles = was.MaxExpiry, was.MaxQueuedBytes, was.WhenFull, was.Profiles
			c.Held = append(c.Held, "sessions")
			return
		}
	}
}

func (c *Config) keepTopics(earlier *retention) {
	discards := func(rule edge.TopicRule) bool { return rule.TTL > 0 || rule.Durability == edge.Memory }
	if !slices.Equal(c.Topics, earlier.Topics) && slices.ContainsFunc(c.Topics, discards) {
		c.Topics = earlier.Topics
		c.Held = append(c.Held, "topic")
	}
}

func (c *Config) keepSpool(b *bridge.Settings, earlier spoolRetention) {
	held := false
	if c.spoolPolicy(b).keepsLess(queuePolicy{maxBytes: earlier.MaxQueuedBytes, whenFull: earlier.WhenFull}) {
		b.MaxQueuedBytes, b.WhenFull, held = earlier.MaxQueuedBytes, earlier.WhenFull, true
	}
	if b.MaxDeadLetterBytes < earlier.MaxDeadLetterBytes {
		b.MaxDeadLetterBytes, held = earlier.MaxDeadLetterBytes, true
	}
	b.Out = slices.Clone(b.Out)
	for i, rule := range b.Out {
		var was time.Duration // none, for a rule that is new
		if j := slices.IndexFunc(earlier.Rules, func(r ruleRetention) bool { return r.Filter == rule.LocalPrefix+rule.Filter }); j >= 0 {
			was = earlier.Rules[j].TTL
		}
		if rule.TTL > 0 && (was == 0 || rule.TTL < was) {
			b.Out[i].TTL, held = was, true
		}
	}
	if held {
		c.Held = append(c.Held, "bridge "+b.Name)
	}
}

// keepStorage comes last: a smaller store discards only from queues that drop.
func (c *Config) keepStorage(earlier *retention) {
	s, was := &c.Storage, c.Storage
	if s.Durability == edge.Memory {
		s.Durability = earlier.Durability
	}
	policies := policiesOf(&c.Sessions)
	for i := range c.Bridges {
		policies = append(policies, c.spoolPolicy(&c.Bridges[i]))
	}
	if slices.ContainsFunc(policies, func(p queuePolicy) bool { return p.whenFull == edge.DropOldest }) {
		if s.MaxSize == edge.Auto || s.MaxSize < earlier.MaxBytes {
			s.MaxSize = earlier.MaxSize
		}
		s.MinFree = min(s.MinFree, earlier.MinFree)
	}
	if *s != was {
		c.Held = append(c.Held, "storage")
	}
}
