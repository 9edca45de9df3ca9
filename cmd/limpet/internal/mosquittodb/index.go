package mosquittodb

import (
	"encoding/binary"
	"errors"
	"hash/maphash"
	"os"
)

const (
	slotBytes = 16
	// usedBit is in an offset once something has referred to its message.
	usedBit = 1 << 63
)

// An index is a hash table in a nameless file, so that it costs no memory. A slot
// is a key and a value, which is never zero. It is at most half full.
type index struct {
	file  *os.File
	slots uint64
	seed  maphash.Seed
}

func newIndex(dir string, capacity int64) (*index, error) {
	file, err := os.CreateTemp(dir, "index-*")
	if err != nil {
		return nil, err
	}
	x := &index{file: file, slots: 2*uint64(capacity) + 1, seed: maphash.MakeSeed()}
	if err := errors.Join(os.Remove(file.Name()), file.Truncate(int64(x.slots)*slotBytes)); err != nil {
		x.close()
		return nil, err
	}
	return x, nil
}

func (x *index) close() { _ = x.file.Close() } // Nothing in it is wanted any more.

// find returns where key is or would go, and its value, or zero if it has none.
func (x *index) find(key uint64) (position int64, value uint64, err error) {
	var slot [slotBytes]byte
	for i := maphash.Comparable(x.seed, key) % x.slots; ; i = (i + 1) % x.slots {
		position = int64(i) * slotBytes
		if _, err := x.file.ReadAt(slot[:], position); err != nil {
			return 0, 0, err
		}
		value = binary.LittleEndian.Uint64(slot[8:])
		if value == 0 || binary.LittleEndian.Uint64(slot[:]) == key {
			return position, value, nil
		}
	}
}

func (x *index) get(key uint64) (value uint64, err error) {
	_, value, err = x.find(key)
	return value, err
}

// set returns the value that it replaces.
func (x *index) set(key, value uint64) (old uint64, err error) {
	position, old, err := x.find(key)
	if err != nil {
		return 0, err
	}
	var slot [slotBytes]byte
	binary.LittleEndian.PutUint64(slot[:], key)
	binary.LittleEndian.PutUint64(slot[8:], value)
	_, err = x.file.WriteAt(slot[:], position)
	return old, err
}

// use marks a message as referred to, if there is one with that id.
func (x *index) use(id uint64) error {
	value, err := x.get(id)
	if value != 0 && value&usedBit == 0 {
		_, err = x.set(id, value|usedBit)
	}
	return err
}
