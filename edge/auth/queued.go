package auth

import (
	"slices"

	"github.com/limpet-mqtt/limpet/edge"
)

// queuedAccess is an access that also knows the ACLs before its own.
type queuedAccess struct {
	*access
	// earlier has nil for a time without an ACL.
	earlier []*access
}

func (p Policy) accessOf(who identity) edge.Access {
	if len(p.EarlierACLs) == 0 {
		return p.ACL.access(who)
	}
	c := queuedAccess{p.ACL.access(who), make([]*access, len(p.EarlierACLs))}
	for i, acl := range p.EarlierACLs {
		if acl != nil {
			c.earlier[i] = acl.access(who)
		}
	}
	return c
}

func (c queuedAccess) MayReceiveQueued(name []byte) bool {
	return c.MayReceive(name) || slices.ContainsFunc(c.earlier, func(was *access) bool { return was == nil || was.MayReceive(name) })
}
