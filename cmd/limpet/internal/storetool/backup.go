package storetool

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"

	"github.com/limpet-mqtt/limpet/edge/store"
	"github.com/limpet-mqtt/limpet/wal/atomicfile"
)

const (
	windowBytes = 1 << 20
	// windowBytesMax also admits an archive that the zstd program packed again.
	windowBytesMax = 32 << 20
)

// WriteStopped writes a store that no broker is using as a tar archive.
func WriteStopped(dir string, to io.Writer) (store.Damage, error) {
	in, err := store.Inspect(dir)
	if err != nil {
		return store.Damage{}, err
	}
	defer in.Close()
	err = in.Backup().WriteTar(to)
	return in.Damage, err
}

// Backup compresses what writeTar writes of the store in dir to path, which
// changes only once that is whole.
func Backup(path, dir string, progress *Progress, writeTar func(io.Writer) error) (size int64, err error) {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return 0, fmt.Errorf("%s is not a plain file: name a file to write", path)
	}
	draft, err := atomicfile.Create(path, atomicfile.OS{})
	if err != nil {
		return 0, err
	}
	defer draft.Abort()
	defer progress.finish()
	if err := compress(draft, progress.meter(treeBytes(dir)), writeTar); err != nil {
		return 0, err
	}
	if err := draft.Commit(); err != nil {
		return 0, err
	}
	return treeBytes(path), nil
}

// treeBytes is only for showing, so it skips what it cannot read.
func treeBytes(dir string) (total int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			total += info.Size()
		}
		return nil
	})
	return total
}

func compress(to, meter io.Writer, writeTar func(io.Writer) error) error {
	packer, err := zstd.NewWriter(to,
		zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(windowBytes))
	if err != nil {
		return err
	}
	if err := writeTar(io.MultiWriter(packer, meter)); err != nil {
		return err
	}
	return packer.Close()
}

// Restore makes the backup at path the store in dir, and returns its damage.
func Restore(path, dir string, overwrite bool, progress *Progress) (store.Damage, error) {
	defer progress.finish()
	file, err := os.Open(path)
	if err != nil {
		return store.Damage{}, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return store.Damage{}, err
	}
	unpacker, err := zstd.NewReader(io.TeeReader(file, progress.meter(info.Size())),
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(windowBytesMax))
	if err != nil {
		return store.Damage{}, err
	}
	defer unpacker.Close()
	return store.Restore(dir, unpacker, overwrite)
}
