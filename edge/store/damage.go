package store

import (
	"fmt"
	"io"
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
func (d *Damage) add(l Loss, needed bool) {
	switch {
	case slices.Contains(d.Losses, l), slices.Contains(d.Harmless, l):
	case needed:
		d.Losses = append(d.Losses, l)
	default:
		d.Harmless = append(d.Harmless, l)
	}
}

// addFile notes what a scan of a whole file found.
func (d *Damage) addFile(f storedFile, damage []wal.Damage, err error) {
	if _, isCheckpoint := parseCheckpointName(f.name); isCheckpoint {
		if len(damage) > 0 || err != nil {
			d.add(badCheckpoint(f.name), false)
		}
		return
	}
	for _, bad := range damage {
		d.add(lossOf(bad), f.needed)
	}
	if err != nil {
		d.add(Loss{File: f.name, Problem: err.Error()}, f.needed)
	}
}

// storedFile is a file in the log's folder.
type storedFile struct {
	name   string
	bytes  int64
	needed bool // damage to it may cost data
}

func (l Loss) String() string {
	if l.Length == 0 {
		return fmt.Sprintf("%s: %s", l.File, l.Problem)
	}
	return fmt.Sprintf("%s: %s (%d bytes at offset %d)", l.File, l.Problem, l.Length, l.Offset)
}

func lossOf(d wal.Damage) Loss {
	return Loss{File: filepath.Base(d.Path), Offset: d.Offset, Length: d.Length, Problem: "damaged"}
}

func badCheckpoint(name string) Loss { return Loss{File: name, Problem: "bad checkpoint"} }

// reportDamage reports what a read found, once for each segment.
func (s *Store) reportDamage(seg *segment, damage []wal.Damage) {
	if len(damage) == 0 || seg.damageReported {
		return
	}
	seg.damageReported = true
	for _, d := range damage {
		s.reportLoss(lossOf(d))
	}
	s.maintenance.damage = append(s.maintenance.damage, damage...)
}

func (s *Store) reportUnreadable(seg *segment, cause error) {
	if !seg.damageReported {
		seg.damageReported = true
		s.reportLoss(Loss{File: seg.id.name(), Problem: cause.Error()})
	}
}

func (s *Store) reportLoss(l Loss) {
	s.stats.Losses++
	s.options.Lost(l)
}

func (s *Store) setDamageAside() {
	damage, limit := s.maintenance.damage, setAsideSegments*s.space.segmentBytes
	s.maintenance.damage = nil
	var held int64
	s.runMaintenance("set damage aside", func() error {
		held = s.dir.setAside(damage, limit)
		return nil
	}, func() { s.space.setAside = held })
}

// setAside copies bad bytes for whoever wants to look at them, and returns the
// size of all such copies. The oldest make way. It is a courtesy, so a failure
// must not get in the way of anything else.
func (d directory) setAside(damage []wal.Damage, limit int64) int64 {
	folder := d.file(damagedFolder)
	for _, bad := range damage {
		if os.MkdirAll(folder, dirMode) == nil {
			name := fmt.Sprintf("%s@%d", filepath.Base(bad.Path), bad.Offset)
			_ = copyRange(filepath.Join(folder, name), bad.Path, bad.Offset, min(bad.Length, limit/2))
			trimFolder(folder, limit)
		}
	}
	return trimFolder(folder, limit)
}

func copyRange(to, from string, offset, length int64) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	data, err := io.ReadAll(io.NewSectionReader(source, offset, length))
	if err != nil {
		return err
	}
	return os.WriteFile(to, data, fileMode)
}
