package configs

import (
	"encoding/base64"
	"maps"
	"slices"

	"github.com/limpet-mqtt/limpet/edge/auth"
)

// aclRetention is an ACL under which messages were queued for a listener's clients.
type aclRetention struct {
	Listener string `config:"listener"`
	// Text is in Base64, so that it comes back as it was. It is empty for no ACL.
	Text string `config:"text"`
}

func aclText(acl *auth.ACL) string {
	if acl == nil {
		return ""
	}
	return base64.StdEncoding.EncodeToString([]byte(acl.Text()))
}

// retainedACLs returns the ACLs in force, and the earlier ones that still count.
func (c *Config) retainedACLs() (all []aclRetention) {
	for _, listener := range c.Listeners {
		if policy, complete := c.policy(listener); complete {
			all = append(all, aclRetention{listener.Address, aclText(policy.ACL)})
		}
	}
	return append(all, c.heldACLs()...)
}

func (c *Config) heldACLs() (all []aclRetention) {
	for _, address := range slices.Sorted(maps.Keys(c.earlierACLs)) {
		for _, acl := range c.earlierACLs[address] {
			all = append(all, aclRetention{address, aclText(acl)})
		}
	}
	return all
}

// keepACLs lets a client have what an earlier ACL queued for it. All else, new
// messages included, follows the present one at once.
func (c *Config) keepACLs(earlier []aclRetention) {
	c.earlierACLs = map[string][]*auth.ACL{}
	for _, listener := range c.Listeners {
		policy, complete := c.policy(listener)
		if complete && policy.ACL == nil {
			continue
		}
		seen := map[string]bool{aclText(policy.ACL): complete}
		for _, text := range c.aclsBefore(listener.Address, earlier) {
			if acl, ok := parseRetainedACL(text); ok && !seen[text] {
				seen[text] = true
				c.earlierACLs[listener.Address] = append(c.earlierACLs[listener.Address], acl)
			}
		}
	}
	if len(c.earlierACLs) > 0 {
		c.Held = append(c.Held, "acl")
	}
}

// aclsBefore takes a listener at a new address for one of those that have gone.
func (c *Config) aclsBefore(address string, earlier []aclRetention) (texts []string) {
	isNew := !slices.ContainsFunc(earlier, func(r aclRetention) bool { return r.Listener == address })
	for _, r := range earlier {
		gone := !slices.ContainsFunc(c.Listeners, func(l Listener) bool { return l.Address == r.Listener })
		if r.Listener == address || isNew && gone {
			texts = append(texts, r.Text)
		}
	}
	return texts
}

func parseRetainedACL(encoded string) (acl *auth.ACL, ok bool) {
	text, err := base64.StdEncoding.DecodeString(encoded)
	if err == nil && len(text) > 0 {
		acl, err = auth.ParseACL("", text)
	}
	return acl, err == nil
}
