package store

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/limpet-mqtt/limpet/wal"
)

// damageEntry is where a backup says what was wrong with the files that it copied.
const damageEntry = "damage.json"

// Backup is a store as of one commit. Segments and checkpoints only ever grow or
// get deleted, so that is a list of names and lengths, and the journal's commits.
type Backup struct {
	dir     directory
	format  int
	files   []storedFile
	damage  Damage
	journal *wal.Journal // only of a running store, whose files are yet to be checked
}

// Freeze returns the store as it is on disk now, and deletes no file until Thaw.
func (s *Store) Freeze() *Backup {
	m, horizon := &s.maintenance, s.horizon()
	m.holds++
	files := storedFiles(m.checkpoints, s.segments, func(seg *segment) bool {
		return seg.id.index >= horizon || s.estimateLive(seg) > 0
	})
	for _, f := range m.obsolete {
		if f.after > s.durable {
			files = append(files, storedFile{f.name, f.bytes, true})
		}
	}
	journal := &wal.Journal{Unpacked: s.unpacked(), Mark: uint64(s.takenBelow), Next: s.commit.nextIndex}
	return &Backup{dir: s.dir, format: Format, files: files, journal: journal}
}

// Thaw ends one Freeze.
func (s *Store) Thaw() { s.maintenance.holds-- }

// Backup checks the inspected store's files, and returns them as they are.
func (in *Inspection) Backup() *Backup {
	_ = in.Messages(func(Queued) error { return nil }, func(int64) {}) // Only visit can fail it.
	r := in.recovery
	return &Backup{dir: r.dir, format: r.format.version, files: r.files(), damage: in.Damage}
}

// WriteTar writes a tar archive of a data directory, from any goroutine. Of a
// damaged store it writes all that is readable. The format file comes last, so
// that an archive which was cut short is no store.
func (b *Backup) WriteTar(w io.Writer) error {
	archive := archiveWriter{tar: tar.NewWriter(w), now: time.Now()}
	var reader wal.Reader
	for _, f := range b.files {
		if err := b.copyFile(&archive, &reader, f); err != nil {
			return fmt.Errorf("copy %s: %w", f.name, err)
		}
	}
	if b.journal != nil {
		files, err := wal.Snapshot(b.journal.Next, b.journal.Mark, b.journal.Unpacked)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(files)) {
			archive.add(path.Join(logFolder, name), bytes.NewReader(files[name]))
		}
	}
	if b.damage.Found() {
		report, _ := json.Marshal(b.damage) // It has only strings and numbers.
		archive.add(damageEntry, bytes.NewReader(report))
	}
	if archive.add(formatFile, strings.NewReader(formatText(b.format))); archive.err != nil {
		return archive.err
	}
	return archive.tar.Close()
}

// archiveWriter adds nothing after its first error.
type archiveWriter struct {
	tar *tar.Writer
	now time.Time
	err error
}

type sizedReader interface {
	io.Reader
	Size() int64
}

func (w *archiveWriter) add(name string, data sizedReader) {
	if w.err == nil {
		w.err = w.tar.WriteHeader(&tar.Header{Name: name, Size: data.Size(), Mode: fileMode, ModTime: w.now})
	}
	if w.err == nil {
		_, w.err = io.Copy(w.tar, data)
	}
}

func (b *Backup) copyFile(archive *archiveWriter, reader *wal.Reader, f storedFile) error {
	file, err := os.Open(b.dir.logFile(f.name))
	if errors.Is(err, fs.ErrNotExist) {
		b.damage.addFile(f, nil, fs.ErrNotExist)
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // It was only read.
	if b.journal != nil {
		var end int64
		damage, err := reader.Scan(file.Name(), 0, f.bytes, func(frame *wal.Frame) bool {
			_, _ = frame.Data() // Scan reports a failure.
			end = frame.End
			return true
		})
		if err == nil && len(damage) == 0 && end < f.bytes {
			err = io.ErrUnexpectedEOF
		}
		b.damage.addFile(f, damage, err)
	}
	archive.add(path.Join(logFolder, f.name), io.NewSectionReader(salvager{file}, 0, f.bytes))
	return archive.err
}

// salvager reads zeros for what a file lacks, or a failing card cannot give back.
type salvager struct{ file *os.File }

func (s salvager) ReadAt(p []byte, offset int64) (int, error) {
	for done := 0; done < len(p); {
		n, err := s.file.ReadAt(p[done:], offset+int64(done))
		done += n
		if errors.Is(err, io.EOF) || errors.Is(err, syscall.EIO) {
			skipped := p[done:min(done+wal.BlockBytes, len(p))]
			clear(skipped)
			done += len(skipped)
		} else if err != nil {
			return done, err
		}
	}
	return len(p), nil
}

// CopyTar copies an archive from WriteTar, and returns the damage that it tells of.
func CopyTar(to io.Writer, from io.Reader) (damage Damage, err error) {
	from = io.TeeReader(from, to)
	for archive := tar.NewReader(from); err == nil; {
		var header *tar.Header
		header, err = archive.Next()
		if err == nil && header.Name == damageEntry {
			err = json.NewDecoder(archive).Decode(&damage)
		}
	}
	if errors.Is(err, io.EOF) {
		_, err = io.Copy(io.Discard, from)
	}
	return damage, err
}
