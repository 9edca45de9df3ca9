package storage

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/eclipse/paho.golang/packets"
)

const keysPerRegister = 8

// register is a kind of state that clients set and clear: retained values,
// subscriptions or sessions. After a power cut each key must be as it was last
// acknowledged, or as the one request under way would have left it.
type register struct {
	name  string // the client id, and the first level of every key
	write func(w *wire, addr, key, value string) error
	read  func(r *register, addr string) (map[string]string, error)

	values             map[string]string
	nextKey, nextValue string // the request under way
	writes             int
	valued             bool // set is more than "present"
}

const present = "present"

func (r *register) key(i int) string { return fmt.Sprintf("%s/%d", r.name, i) }

// run changes keys until ctx ends.
func (r *register) run(ctx context.Context, addr string, random *rand.Rand) error {
	w, err := resume(addr, r.name)
	if err != nil {
		return err
	}
	defer w.hangUp()
	for ctx.Err() == nil {
		r.writes++
		r.nextKey, r.nextValue = r.key(random.IntN(keysPerRegister)), ""
		if r.valued && random.IntN(3) > 0 {
			r.nextValue = reading(r.writes)
		} else if !r.valued && r.values[r.nextKey] == "" {
			r.nextValue = present
		}
		if err := r.write(w, addr, r.nextKey, r.nextValue); err != nil {
			return err
		}
		r.values[r.nextKey], r.nextKey = r.nextValue, ""
	}
	return nil
}

func (r *register) verify(addr string) error {
	found, err := r.read(r, addr)
	if err != nil {
		return err
	}
	for i := range keysPerRegister {
		key := r.key(i)
		if found[key] != r.values[key] && (key != r.nextKey || found[key] != r.nextValue) {
			return violated("%s is %.12q, but was acknowledged as %.12q", key, cmp.Or(found[key], "gone"), cmp.Or(r.values[key], "gone"))
		}
	}
	r.values, r.nextKey = found, ""
	return nil
}

// retainedFence is retained before the first cut, and never changes.
const retainedFence = "retained-fence"

func retainedValues() *register {
	return &register{
		name: "retained", valued: true,
		write: func(w *wire, _, key, value string) error { return w.publish(key, value, true) },
		read: func(r *register, addr string) (map[string]string, error) {
			w, err := dial(addr, "", false)
			if err != nil {
				return nil, err
			}
			defer w.hangUp()
			w.send(subscription(r.name+"/#", 0))
			fence := subscription(retainedFence, 0)
			fence.PacketID++
			w.send(fence)
			return w.collect(retainedFence)
		},
	}
}

func subscriptions() *register {
	return &register{
		name: "subscriptions",
		write: func(w *wire, _, key, value string) error {
			if value == present {
				return w.subscribe(key, 0)
			}
			return w.unsubscribe(key)
		},
		// The session publishes to every key, and sees which come back. It
		// subscribed to its own name before the first cut.
		read: func(r *register, addr string) (map[string]string, error) {
			w, err := resume(addr, r.name)
			if err != nil {
				return nil, err
			}
			defer w.hangUp()
			for i := range keysPerRegister {
				w.send(&packets.Publish{Topic: r.key(i), Payload: []byte(present), Properties: &packets.Properties{}})
			}
			w.send(&packets.Publish{Topic: r.name, Properties: &packets.Properties{}})
			return w.collect(r.name)
		},
	}
}

func sessions() *register {
	visit := func(addr, id string, persistent bool) (wasPresent bool, err error) {
		w, err := dial(addr, id, persistent)
		if err != nil {
			return false, err
		}
		w.hangUp()
		return w.sessionPresent, nil
	}
	return &register{
		name: "sessions",
		write: func(_ *wire, addr, key, value string) error {
			_, err := visit(addr, key, value == present)
			return err
		},
		// Asking for a session creates it, so one that was not there is removed again.
		read: func(r *register, addr string) (map[string]string, error) {
			found := map[string]string{}
			for i := range keysPerRegister {
				wasPresent, err := visit(addr, r.key(i), true)
				if wasPresent {
					found[r.key(i)] = present
				} else if err == nil {
					_, err = visit(addr, r.key(i), false)
				}
				if err != nil {
					return nil, err
				}
			}
			return found, nil
		},
	}
}
