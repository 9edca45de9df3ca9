package store

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/wal"
)

// restoringFolder holds a backup until it is known to be whole.
const restoringFolder = "restoring"

// ErrExists says that Restore would overwrite a store.
var ErrExists = errors.New("already holds a store")

// Backup is a store as of one commit. Files only ever grow or get deleted, so
// that is a list of names and lengths.
type Backup struct {
	dir   directory
	files []backupFile
}

type backupFile struct {
	name  string
	bytes int64
}

// Freeze returns the store as it is on disk now, and deletes no file until Thaw.
func (s *Store) Freeze() *Backup {
	u, b := &s.upkeep, &Backup{dir: s.dir}
	u.holds++
	for _, c := range u.checkpoints {
		b.files = append(b.files, backupFile{c.name(), c.bytes})
	}
	for _, seg := range s.segments {
		b.files = append(b.files, backupFile{seg.id.name(), seg.fileBytes})
	}
	for _, f := range u.doomed {
		if f.after > s.durable {
			b.files = append(b.files, backupFile{f.name, f.bytes})
		}
	}
	return b
}

// Thaw ends one Freeze.
func (s *Store) Thaw() { s.upkeep.holds-- }

// Backup returns the inspected store's files as they are.
func (in *Inspection) Backup() *Backup {
	b := &Backup{dir: in.recovery.dir}
	for _, c := range in.recovery.files.checkpoints {
		b.files = append(b.files, backupFile{c.name(), c.bytes})
	}
	for _, seg := range in.recovery.files.segments {
		b.files = append(b.files, backupFile{seg.id.name(), seg.fileBytes})
	}
	return b
}

// WriteTar writes a tar archive of a data directory, from any goroutine. The
// format file comes last, so that an archive which was cut short is no store.
func (b *Backup) WriteTar(w io.Writer) error {
	archive, now := tar.NewWriter(w), time.Now()
	add := func(name string, size int64, data io.Reader) error {
		err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: fileMode, ModTime: now})
		if err == nil {
			_, err = io.CopyN(archive, data, size)
		}
		return err
	}
	for _, f := range b.files {
		file, err := os.Open(b.dir.logFile(f.name))
		if err != nil {
			return err
		}
		if err := errors.Join(add(path.Join(logFolder, f.name), f.bytes, file), file.Close()); err != nil {
			return fmt.Errorf("copy %s: %w", f.name, err)
		}
	}
	format := formatText()
	if err := add(formatFile, int64(len(format)), strings.NewReader(format)); err != nil {
		return err
	}
	return archive.Close()
}

// Restore makes the archive from WriteTar the store in dir. A store that is
// there is replaced only if overwrite is set, and only by a whole archive.
func Restore(dir string, archive io.Reader, overwrite bool) (err error) {
	d, disk := directory(dir), wal.RealDisk()
	if _, err := d.checkFormat(); err != nil && !overwrite {
		return err
	}
	lock, err := d.lock(disk)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if files, err := d.list(); !overwrite && (err != nil || len(files.segments)+len(files.checkpoints) > 0) {
		return fmt.Errorf("%s %w", d, ErrExists)
	}
	staged := directory(d.file(restoringFolder))
	if err := os.RemoveAll(string(staged)); err != nil {
		return d.unusable(err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(string(staged))) }()
	if err := staged.unpack(archive, disk); err != nil {
		return err
	}
	if err := os.Rename(d.file(logFolder), staged.file("replaced")); err != nil {
		return err
	}
	if err := os.Rename(staged.file(logFolder), d.file(logFolder)); err != nil {
		return errors.Join(err, os.Rename(staged.file("replaced"), d.file(logFolder)))
	}
	return d.writeFormat(disk)
}

func (d directory) unpack(from io.Reader, disk wal.Disk) error {
	if err := makeDirs(d.file(logFolder), disk); err != nil {
		return d.unusable(err)
	}
	for archive := tar.NewReader(from); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return notABackup(err)
		}
		if header.Typeflag != tar.TypeReg || !belongsInBackup(header.Name) {
			return notABackup(fmt.Errorf("it holds %q", header.Name))
		}
		if err := writeSynced(d.file(header.Name), archive, disk); errors.As(err, new(*fs.PathError)) {
			return d.unusable(err)
		} else if err != nil {
			return notABackup(err)
		}
	}
	if _, err := io.Copy(io.Discard, from); err != nil { // A compressor's checksum comes last.
		return notABackup(err)
	}
	if whole, err := d.checkFormat(); whole && err != nil {
		return errors.New("the backup is of a later store format: upgrade limpet")
	} else if !whole {
		return notABackup(errors.New("it ends early"))
	}
	return disk.SyncDir(d.file(logFolder))
}

func notABackup(cause error) error {
	return fmt.Errorf("this is not a whole limpet backup, so nothing was changed: %w", cause)
}

func belongsInBackup(name string) bool {
	inLog, found := strings.CutPrefix(name, logFolder+"/")
	_, isSegment := parseSegmentID(inLog)
	_, isCheckpoint := parseCheckpointName(inLog)
	return name == formatFile || found && (isSegment || isCheckpoint)
}

func writeSynced(path string, data io.Reader, disk wal.Disk) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, fileMode)
	if err != nil {
		return err
	}
	// Hiding ReadFrom, which would dress a reader's error up as the file's.
	_, err = io.Copy(struct{ io.Writer }{file}, data)
	return errors.Join(err, disk.SyncFile(file), file.Close())
}
