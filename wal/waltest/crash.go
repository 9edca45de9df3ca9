package waltest

import (
	"bytes"
	"cmp"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
)

const (
	blockBytes  = 4096
	sectorBytes = 512
)

// Crash writes to the directory dst, which it creates if need be, one state in
// which a power cut at this moment could leave the tree. What was synced is
// there. The seed decides the rest: appended bytes are kept, cut, zeroed or
// scrambled, each overwritten block is new, old, torn or scrambled, and each
// unsynced create, rename or remove is kept or forgotten.
// The tree itself is not touched, so the code under test can carry on.
func (d *Disk) Crash(dst string, seed uint64) error {
	return d.copy(dst, rand.New(rand.NewPCG(seed, 0)))
}

// Synced is Crash for the cut that keeps nothing but what was synced.
func (d *Disk) Synced(dst string) error { return d.copy(dst, nil) }

func (d *Disk) copy(dst string, random *rand.Rand) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := crash{disk: d, random: random, moved: map[*node]bool{}}
	return c.copyDir(d.root, d.path, dst)
}

type crash struct {
	disk   *Disk
	random *rand.Rand     // Nil to lose all that was not synced.
	moved  map[*node]bool // One verdict per node, so that a rename is atomic.
}

// copyDir copies dir, which is now at src. If that is empty, it was removed or renamed.
func (c *crash) copyDir(dir *node, src, dst string) (err error) {
	if err := os.MkdirAll(dst, 0o700); err != nil {
		return err
	}
	var current map[string]*node
	if src != "" {
		if current, err = c.disk.list(src); err != nil {
			return err
		}
	} else if !dir.removed() {
		current = dir.entries
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(current)), maps.Keys(dir.entries))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		switch n := c.survivor(dir.entries[name], current[name]); {
		case n == nil:
		case !n.isDir:
			err = c.copyFile(n, filepath.Join(dst, name))
		case n == current[name]:
			err = c.copyDir(n, filepath.Join(src, name), filepath.Join(dst, name))
		default:
			err = c.copyDir(n, "", filepath.Join(dst, name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// survivor chooses between what a name meant at the last sync and what it means
// now. Either may be nil.
func (c *crash) survivor(synced, current *node) *node {
	if synced == current || c.random == nil {
		return synced
	}
	subject := cmp.Or(current, synced)
	if _, decided := c.moved[subject]; !decided {
		c.moved[subject] = c.random.IntN(2) == 0
	}
	if c.moved[subject] {
		return current
	}
	return synced
}

func (c *crash) copyFile(n *node, dst string) error {
	data := n.data
	if c.random != nil {
		current, err := n.read(nil)
		if err != nil {
			return err
		}
		data = c.tear(n.data, current)
	}
	return os.WriteFile(dst, data, 0o600)
}

// tear returns what is left of a file that held synced at its last sync and
// holds current now. It may overwrite current.
func (c *crash) tear(synced, current []byte) []byte {
	if len(synced) == len(current) {
		for at := 0; at < len(current); at += blockBytes {
			end := min(at+blockBytes, len(current))
			c.tearBlock(synced[at:end], current[at:end])
		}
		return current
	}
	same := 0
	for same < min(len(synced), len(current)) && synced[same] == current[same] {
		same++
	}
	unsynced := current[same:]
	from := c.random.IntN(len(unsynced) + 1)
	to := from + c.random.IntN(len(unsynced)-from+1)
	switch c.random.IntN(8) {
	case 0: // Nothing reached the disk.
		return synced
	case 1: // The start did.
		return current[:same+from]
	case 2: // The start did, over what a truncation was to remove.
		return append(current[:same+from], synced[min(same+from, len(synced)):]...)
	case 3: // Only the size did.
		clear(unsynced)
	case 4: // The size and the start did.
		clear(unsynced[from:])
	case 5: // The blocks went out of order.
		clear(unsynced[from:to])
	case 6: // Some blocks hold what was there before.
		for i := from; i < to; i++ {
			unsynced[i] = byte(c.random.Uint32())
		}
	default: // All of it did.
	}
	return current
}

// tearBlock turns current into what is left of a block that was overwritten.
func (c *crash) tearBlock(synced, current []byte) {
	if bytes.Equal(synced, current) {
		return
	}
	switch c.random.IntN(5) {
	case 0: // It keeps its old contents.
		copy(current, synced)
	case 1: // Some of its sectors do.
		for at := 0; at < len(current); at += sectorBytes {
			if c.random.IntN(2) == 0 {
				copy(current[at:min(at+sectorBytes, len(current))], synced[at:])
			}
		}
	case 2: // The card was in the middle of it.
		for i := range current {
			current[i] = byte(c.random.Uint32())
		}
	default: // It was written.
	}
}
