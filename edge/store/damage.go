package store

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/limpet-mqtt/limpet/wal"
)

// setAsideSegments caps the copies of bad bytes, in segments' worth.
const setAsideSegments = 4

// Loss is stored data that could not be read.
type Loss struct {
	File    string `json:"file"`
	Offset  int64  `json:"offset"`
	Length  int64  `json:"length"`
	Problem string `json:"problem"`
}

// Damage is what is wrong with a store's files.
type Damage struct {
	Losses []Loss `json:"losses"`
	// Harmless is damage to what the store has twice, or no longer needs.
	Harmless []Loss `json:"harmless"`
}

// Found reports whether there is damage of either kind.
func (d *Damage) Found() bool { return len(d.Losses)+len(d.Harmless) > 0 }

// add notes damage once. It is a loss if its bytes were needed.
func (d *Damage) add(needed bool, found ...Loss) {
	for _, l := range found {
		switch {
		case slices.Contains(d.Losses, l), slices.Contains(d.Harmless, l):
		case needed:
			d.Losses = append(d.Losses, l)
		default:
			d.Harmless = append(d.Harmless, l)
		}
	}
}

// addFile notes what a scan of a whole file found.
func (d *Damage) addFile(f storedFile, damage []wal.Damage, err error) {
	found := lossesOf(damage)
	if err != nil {
		found = append(found, Loss{File: f.name, Problem: err.Error()})
	}
	if _, isCheckpoint := parseCheckpointName(f.name); isCheckpoint && len(found) > 0 {
		found = []Loss{badCheckpoint(f.name)}
	}
	d.add(f.needed, found...)
}

func (l Loss) String() string {
	if l.Length == 0 {
		return fmt.Sprintf("%s: %s", l.File, l.Problem)
	}
	return fmt.Sprintf("%s: %s (%d bytes at offset %d)", l.File, l.Problem, l.Length, l.Offset)
}

func lossesOf(damage []wal.Damage) (losses []Loss) {
	for _, d := range damage {
		losses = append(losses, Loss{File: filepath.Base(d.Path), Offset: d.Offset, Length: d.Length, Problem: "damaged"})
	}
	return losses
}

func badCheckpoint(name string) Loss { return Loss{File: name, Problem: "bad checkpoint"} }

// reportDamage reports what a read found, and has it set aside.
func (s *Store) reportDamage(seg *segment, damage []wal.Damage) {
	if len(damage) > 0 && !seg.damageReported {
		s.maintenance.damage = append(s.maintenance.damage, damage...)
		s.reportLosses(seg, lossesOf(damage)...)
	}
}

// reportLosses reports once for each segment.
func (s *Store) reportLosses(seg *segment, losses ...Loss) {
	if seg.damageReported {
		return
	}
	seg.damageReported = true
	for _, l := range losses {
		s.stats.Losses++
		s.options.Lost(l)
	}
}

func (s *Store) setDamageAside() {
	damage := s.maintenance.damage
	s.maintenance.damage = nil
	var held int64
	s.runMaintenance("set damage aside", func() error {
		held = s.setAside(damage...)
		return nil
	}, func() { s.space.setAside = held })
}

// setAside copies bad bytes for whoever wants to look at them, and returns the
// size of all such copies. The oldest make way. It is a courtesy, so a failure
// must not get in the way of anything else. A job may call it.
func (s *Store) setAside(damage ...wal.Damage) int64 {
	folder, limit := s.dir.file(damagedFolder), setAsideSegments*s.space.segmentBytes
	for _, bad := range damage {
		if file, err := os.Open(bad.Path); err == nil {
			name := fmt.Sprintf("%s@%d", filepath.Base(bad.Path), bad.Offset)
			_ = os.MkdirAll(folder, dirMode)
			_ = copyToFile(filepath.Join(folder, name), io.NewSectionReader(file, bad.Offset, min(bad.Length, limit/2)))
			_ = file.Close()
			trimFolder(folder, limit)
		}
	}
	return trimFolder(folder, limit)
}

// trimFolder deletes a folder's oldest files down to limit, and returns the rest's size.
func trimFolder(folder string, limit int64) int64 {
	entries, _ := os.ReadDir(folder)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for _, file := range files {
		if size := max(file.Size(), wal.BlockBytes); total+size <= limit {
			total += size
		} else {
			_ = os.Remove(filepath.Join(folder, file.Name()))
		}
	}
	return total
}
