package core

// A Claim is all that is needed of a QoS 1 delivery to acknowledge it.
type Claim struct{ claim }

// Claim lets the caller do without the rest of d.
func (d *Delivery) Claim() Claim { return Claim{d.claim} }

// AckClaims is Ack for deliveries that were let go. The caller must not change claims.
func (cl *Client) AckClaims(claims []Claim) {
	cl.post(func(s *session) {
		for _, c := range claims {
			if cl.settle(s, c.claim) {
				s.queue.Acknowledge(c.packetID)
			}
		}
	})
}
