package store

// TakeOver puts in flight a QoS 2 message that another broker has sent under
// packetID, so that its client can end the exchange here. It reports false if
// that id is taken, or if any message is waiting to be sent.
//
// The queue must be stored and offline, and stay so until the store is opened again.
func (q *Queue) TakeOver(c *Content, options DeliveryOptions, packetID uint16, released bool) bool {
	if q.behind() || q.findPacket(packetID, q.flight.Len()) >= 0 {
		return false
	}
	s, to := q.store, []Recipient{{Queue: q, DeliveryOptions: options, Durable: true}}
	s.Publish(&AppendRequest{Content: *c, Recipients: to, Due: s.now, Atomic: true})
	q.enter(&q.ready, s.uncommitted.newest, &to[0])
	q.loaded, q.backlog = q.end, nil
	q.launch(&q.ready)

	last := q.flight.Len() - 1
	e := q.flight.At(last)
	e.PacketID, q.packetID = packetID, packetID
	e.Dup = true
	if released {
		q.releaseID(last)
	}
	q.strip(e)
	return true
}
