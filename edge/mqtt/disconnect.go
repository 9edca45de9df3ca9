package mqtt

// Disconnect is a DISCONNECT packet. In MQTT 3 it is empty, and only a client
// may send it.
type Disconnect struct {
	Reason Reason
	// SessionExpiry, in seconds, may be sent only by a client (MQTT-3.14.2-2).
	SessionExpiry *uint32
	ReasonString  string
}

// Decode reads a DISCONNECT. Any code of failure passes, since the connection
// ends either way and the code is the only clue to why.
func (p *Disconnect) Decode(v Version, h Header, body []byte) error {
	*p = Disconnect{}
	r := newReader(v, h, body)
	if v != V5 || !r.more() {
		return r.finish()
	}
	p.Reason = Reason(r.uint8())
	if p.Reason != Success && p.Reason != DisconnectWithWill && !p.Reason.Failed() {
		r.forbidden("DISCONNECT has an unknown code") // MQTT-3.14.2-1
	}
	if r.more() {
		values := r.propertyValues(disconnectProperties)
		p.SessionExpiry = optional[uint32](&values, propSessionExpiry)
		p.ReasonString = string(values.data[propReasonString])
	}
	return r.finish()
}

// Append appends the packet.
func (p *Disconnect) Append(dst []byte, v Version) []byte {
	dst, body := beginPacket(dst, TypeDisconnect)
	if v == V5 && *p != (Disconnect{}) {
		// An empty property list may be left out, but not every client knows that.
		dst = append(dst, byte(p.Reason))
		start := len(dst)
		dst = appendOptional(dst, propSessionExpiry, p.SessionExpiry)
		dst = insertLength(appendReasonString(dst, p.ReasonString), start)
	}
	return insertLength(dst, body)
}
