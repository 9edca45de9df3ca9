package homeassistant

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/sleep"
)

// rounds is what one round leaves for the next.
//
// A round withdraws the stale entities and then retains each document that differs.
// Leaving an entity out of its document does not remove it, and Home Assistant
// removes only what it has discovered since it started. So a stale entity is first
// announced once more, and that is done again at Home Assistant's next start,
// unless it was known to be listening.
type rounds struct {
	births    int
	withdrawn map[string]announced
}

// A plan is what is to be said, as of one moment.
type plan struct {
	wanted map[string]*document
	stale  map[string]announced
	// own matches the topics of this gateway's documents, unless discovery is off.
	own string
}

func (r *rounds) next(ctx context.Context, a *Announcer) error {
	a.mu.Lock()
	before := a.plan()
	births, listening := a.births, a.listening
	a.mu.Unlock()
	reborn := births != r.births

	var withdrawing map[string]announced
	if len(before.stale) > 0 && (reborn || !reflect.DeepEqual(before.stale, r.withdrawn)) {
		for _, form := range []form{placeholder, removal} {
			if _, err := a.say(ctx, func(p plan) []edge.Message { return p.withdrawals(form) }); err != nil {
				return err
			}
			if !sleep.For(ctx, a.timing.settle) {
				return ctx.Err()
			}
		}
		withdrawing, r.withdrawn = before.stale, before.stale
	}
	held, err := a.held(ctx, before)
	if err != nil {
		return err
	}
	said, err := a.say(ctx, func(p plan) []edge.Message { return p.updates(held, withdrawing) })
	if err != nil {
		return err
	}
	r.births = births

	a.mu.Lock()
	if r.withdrawn != nil && listening && a.listening && a.births == births {
		a.memory.forget(r.withdrawn)
		r.withdrawn, a.planned = nil, nil
		a.plan()
	}
	a.mu.Unlock()
	if (said || reborn) && sleep.For(ctx, a.timing.settle) {
		a.repeat()
	}
	return nil
}

// plan saves what it is about to announce, so that no power cut can leave a
// document that nobody remembers. The caller holds mu.
func (a *Announcer) plan() plan {
	if a.planned != nil {
		return *a.planned
	}
	p := plan{wanted: a.site.documents(a.memory.Devices)}
	if a.site.Prefix != "" {
		p.own = a.site.topic("+")
	}
	p.stale = a.memory.announce(p.wanted)
	a.save()
	a.planned = &p
	return p
}

func (a *Announcer) save() {
	note, _ := json.Marshal(a.memory) // It has only strings, numbers and lists.
	if string(note) != a.saved {
		a.saved = string(note)
		a.client.SaveNote(note)
	}
}

// held returns what the broker retains on the topics of p. It also finds documents
// that are remembered no longer, as the session can expire while the gateway is off.
func (a *Announcer) held(ctx context.Context, p plan) (map[string][]byte, error) {
	filters := slices.Collect(maps.Keys(p.stale))
	if p.own != "" {
		filters = append(filters, p.own)
	}
	held := map[string][]byte{}
	for _, filter := range filters {
		err := a.broker.VisitRetained(ctx, filter, "", func(d edge.Delivery) bool {
			held[d.Topic] = d.Payload
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	return held, nil
}

// say publishes what compose makes of a fresh plan, and waits for the answers. It
// holds mu while it hands them over, so that nothing older follows what Observe sent.
func (a *Announcer) say(ctx context.Context, compose func(plan) []edge.Message) (said bool, err error) {
	a.mu.Lock()
	messages := compose(a.plan())
	answers := make(chan error, len(messages))
	for _, m := range messages {
		if err := a.client.Publish(ctx, m, func(err error) { answers <- err }); err != nil {
			answers <- err
		}
	}
	a.mu.Unlock()
	for range messages {
		if answer := <-answers; err == nil {
			err = answer
		}
	}
	return len(messages) > 0, err
}

// updates returns the documents that differ from those held, and blanks the unwanted.
// It ends each withdrawal too, if what is held does not change. The gateway's comes
// first, as the other devices refer to it.
func (p plan) updates(held map[string][]byte, withdrawing map[string]announced) (messages []edge.Message) {
	topics := slices.AppendSeq(slices.Collect(maps.Keys(p.wanted)), maps.Keys(held))
	topics = slices.AppendSeq(topics, maps.Keys(withdrawing))
	slices.Sort(topics)
	topics = slices.Compact(topics)
	if i := slices.IndexFunc(topics, func(topic string) bool { return p.wanted[topic] != nil && p.wanted[topic].Device.Via == "" }); i > 0 {
		topics[0], topics[i] = topics[i], topics[0]
	}
	for _, topic := range topics {
		var payload []byte
		if doc := p.wanted[topic]; doc != nil {
			payload = doc.encode()
		}
		if !bytes.Equal(payload, held[topic]) {
			messages = append(messages, retained(topic, payload))
		} else if _, found := withdrawing[topic]; found {
			messages = append(messages, passing(topic, payload))
		}
	}
	return messages
}

func retained(topic string, payload []byte) edge.Message {
	return edge.Message{Topic: topic, Payload: payload, QoS: 1, Retain: true}
}

// passing is for whoever listens now, and stays off the disk.
func passing(topic string, payload []byte) edge.Message {
	return edge.Message{Topic: topic, Payload: payload, QoS: 1, Transient: true}
}

// A form is how a document lists a stale entity.
type form func(doc *document, topic, key, platform string)

// placeholder is an entity that is never available.
func placeholder(doc *document, topic, key, platform string) {
	silent := topic + silentLevel
	c := component{Platform: platform, StateTopic: silent}
	if platform == numberPlatform || platform == switchPlatform {
		c.CommandTopic = silent
	}
	c.availableOn(silent)
	doc.put(key, c)
}

func removal(doc *document, _, key, platform string) {
	doc.Components[key] = component{Platform: platform}
}

// withdrawals returns each document that has stale entities, with those in the given form.
func (p plan) withdrawals(list form) (messages []edge.Message) {
	for _, topic := range slices.Sorted(maps.Keys(p.stale)) {
		stale := p.stale[topic]
		doc := newDocument(stale.DeviceID, "Removed")
		if wanted := p.wanted[topic]; wanted != nil {
			doc.Device = wanted.Device
			maps.Copy(doc.Components, wanted.Components)
		}
		for key, platform := range stale.Platforms {
			list(doc, topic, key, platform)
		}
		messages = append(messages, passing(topic, doc.encode()))
	}
	return messages
}
