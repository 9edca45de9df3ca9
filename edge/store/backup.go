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
	"syscall"
	"time"

	"github.com/limpet-mqtt/limpet/wal"
)

// damageEntry is where a backup says what was wrong with the files that it copied.
const damageEntry = "damage.json"

// Backup is a store as of one commit. Segments and checkpoints only ever grow or
// get deleted, so that is a list of names and lengths, and the journal's commits.
type Backup struct {
	dir    directory
	format int
	files  []storedFile
	damage Damage

	// Of a running store, whose files are yet to be checked.
	running   bool
	unpacked  []byte
	nextIndex uint64
	mark      Seq
}

// Freeze returns the store as it is on disk now, and deletes no file until Thaw.
func (s *Store) Freeze() *Backup {
	m := &s.maintenance
	b := &Backup{dir: s.dir, format: Format, running: true, unpacked: s.unpacked(), nextIndex: s.commit.nextIndex, mark: s.mark}
	m.holds++
	horizon := s.horizon()
	b.addFiles(m.checkpoints, s.segments, func(seg *segment) bool { return seg.id.index >= horizon || s.estimateLive(seg) > 0 })
	for _, f := range m.obsolete {
		if f.after > s.durable {
			b.files = append(b.files, storedFile{f.name, f.bytes, true})
		}
	}
	return b
}

// Thaw ends one Freeze.
func (s *Store) Thaw() { s.maintenance.holds-- }

// Backup checks the inspected store's files, and returns them as they are.
func (in *Inspection) Backup() *Backup {
	in.check()
	r := in.recovery
	b := &Backup{dir: r.dir, format: in.format.version, damage: in.Damage}
	b.addFiles(r.files.checkpoints, r.files.segments, func(*segment) bool { return true })
	if r.journal.Exists {
		b.files = append(b.files, storedFile{wal.JournalName, r.journal.Bytes, true})
	}
	return b
}

func (b *Backup) addFiles(checkpoints []checkpointFile, all segments, needed func(*segment) bool) {
	for _, c := range checkpoints {
		b.files = append(b.files, storedFile{c.name(), c.bytes, false})
	}
	for _, seg := range all {
		if seg.fileBytes > 0 {
			b.files = append(b.files, storedFile{seg.id.name(), seg.fileBytes, needed(seg)})
		}
	}
}

// WriteTar writes a tar archive of a data directory, from any goroutine. Of a
// damaged store it writes all that is readable. The format file comes last, so
// that an archive which was cut short is no store.
func (b *Backup) WriteTar(w io.Writer) error {
	archive := archiveWriter{tar.NewWriter(w), time.Now()}
	var reader wal.Reader
	for _, f := range b.files {
		if err := b.copyFile(archive, &reader, f); err != nil {
			return fmt.Errorf("copy %s: %w", f.name, err)
		}
	}
	if b.running {
		if err := b.copyJournal(archive); err != nil {
			return err
		}
	}
	if b.damage.Found() {
		report, _ := json.Marshal(b.damage) // It has only strings and numbers.
		if err := archive.addBytes(damageEntry, report); err != nil {
			return err
		}
	}
	if err := archive.addBytes(formatFile, []byte(formatText(b.format))); err != nil {
		return err
	}
	return archive.Close()
}

func (b *Backup) copyFile(archive archiveWriter, reader *wal.Reader, f storedFile) error {
	file, err := os.Open(b.dir.logFile(f.name))
	if errors.Is(err, fs.ErrNotExist) {
		b.damage.addFile(f, nil, fs.ErrNotExist)
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // It was only read.
	if b.running {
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
	return archive.add(path.Join(logFolder, f.name), f.bytes, io.NewSectionReader(salvager{file}, 0, f.bytes))
}

func (b *Backup) copyJournal(archive archiveWriter) error {
	files, err := wal.Snapshot(b.nextIndex, uint64(b.mark), b.unpacked)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err == nil {
			err = archive.addBytes(path.Join(logFolder, name), files[name])
		}
	}
	return err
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

type archiveWriter struct {
	*tar.Writer
	now time.Time
}

func (w archiveWriter) add(name string, size int64, data io.Reader) error {
	if err := w.WriteHeader(&tar.Header{Name: name, Size: size, Mode: fileMode, ModTime: w.now}); err != nil {
		return err
	}
	_, err := io.Copy(w, data)
	return err
}

func (w archiveWriter) addBytes(name string, data []byte) error {
	return w.add(name, int64(len(data)), bytes.NewReader(data))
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
