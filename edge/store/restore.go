package store

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/limpet-mqtt/limpet/wal"
)

// ErrExists says that Restore would overwrite a store.
var ErrExists = errors.New("already holds a store")

// Restore makes the archive from WriteTar the store in dir, and returns the damage
// that the archive came with. A store that is there is replaced only if overwrite
// is set, and only by a whole archive.
func Restore(dir string, archive io.Reader, overwrite bool) (damage Damage, err error) {
	d := directory(dir)
	if _, err := d.readFormat(); err != nil && !overwrite {
		return damage, err
	}
	err = d.replace(wal.RealDisk(), func(staging directory) error {
		if entries, err := os.ReadDir(d.file(logFolder)); !overwrite && (err != nil || len(entries) > 0) {
			return fmt.Errorf("%s %w", d, ErrExists)
		}
		if err := staging.extract(archive); err != nil {
			return err
		}
		in, err := Inspect(string(staging))
		if err != nil {
			return err
		}
		defer in.Close()
		damage = in.Backup().damage
		return nil
	})
	return damage, err
}

func (d directory) extract(from io.Reader) error {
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
		if err := copyToFile(d.file(header.Name), archive); errors.As(err, new(*fs.PathError)) {
			return d.unusable(err)
		} else if err != nil {
			return notABackup(err)
		}
	}
	if _, err := io.Copy(io.Discard, from); err != nil { // A compressor's checksum comes last.
		return notABackup(err)
	}
	switch found, err := d.readFormat(); {
	case errors.Is(err, errLaterFormat):
		return fmt.Errorf("the backup is of a later store format: %w", errLaterFormat)
	case err != nil, found.missing:
		return notABackup(errors.New("it ends early"))
	default:
		return nil
	}
}

func notABackup(cause error) error {
	return fmt.Errorf("this is not a whole limpet backup, so nothing was changed: %w", cause)
}

func belongsInBackup(name string) bool {
	inLog, found := strings.CutPrefix(name, logFolder+"/")
	_, isSegment := parseSegmentID(inLog)
	_, isCheckpoint := parseCheckpointName(inLog)
	return name == formatFile || name == damageEntry || found && (isSegment || isCheckpoint || inLog == wal.JournalName)
}
