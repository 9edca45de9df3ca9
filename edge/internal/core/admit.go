package core

import "github.com/limpet-mqtt/limpet/edge/store"

// admission is whether a message gets in.
type admission uint8

const (
	accept admission = iota
	// bypass does without the disk. Those who can take the message at once get it from
	// memory, and its publisher is answered when they have acknowledged it.
	bypass
	wait
	// reject gives it to nobody, so that it can be sent again without harm.
	reject
)

// admit decides by the store's room, and by whether there is a publisher that can
// be kept waiting, and be told no.
func admit(p *plan, room store.Room, mayWait, mayReject bool) admission {
	lacksDisk, limited := p.needsDisk && room != store.Free, p.limit != ""
	switch {
	case mayWait && lacksDisk && room == store.Busy, mayWait && p.draining && (lacksDisk || limited):
		return wait
	case mayReject && (limited || lacksDisk && !p.caughtUp):
		return reject
	case lacksDisk:
		return bypass
	default:
		return accept
	}
}

// room returns the store's room for a planned message.
func (b *Broker) room(p *plan, size int) store.Room {
	if !p.needsDisk {
		return store.Free
	}
	room := b.store.Room(size)
	if room == store.Busy && p.caughtUp && b.store.HasCaughtUpRoom(size) {
		room = store.Free
	}
	return b.withInput(room, size)
}

// withInput makes a free store a busy one, while Input has no room for the message.
func (b *Broker) withInput(room store.Room, size int) store.Room {
	if room == store.Free && !b.inputHas(size) {
		b.store.Flush()
		return store.Busy
	}
	return room
}

// inputHas asks for no more than half, as a stored message outlives the limit that let it in.
func (b *Broker) inputHas(size int) bool {
	return b.budget.Input.Fits(min(store.PendingBytes(size), b.budget.Input.Max/2))
}

// reportRejection raises the alarm for the limit that has refused a message.
func (b *Broker) reportRejection(in *publication, p *plan, room store.Room) {
	switch {
	case p.limit == "" && room == store.Busy && !b.storeWatch.health.Full:
		b.report(diskTooSlow, in.origin, "")
	case p.limit == "", p.limit == overStoreSize:
		b.report(b.storeLimit(), in.origin, "")
	case p.limit == overQueuedBytes:
		b.report(p.limit, p.fullSession.ClientID, "")
	case p.limit == overMemory:
		b.report(p.limit, p.fullSession.ClientID, "its queue has no more room, so those who publish to it are refused")
	default:
		b.report(p.limit, in.origin, "")
	}
	for i := range p.targets {
		if t := &p.targets[i]; t.mode == overflow || t.mode == dropped && t.dropReason == store.DropQueueFull {
			t.session.watchDraining()
		}
	}
}
