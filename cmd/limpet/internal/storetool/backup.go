package storetool

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"

	"github.com/limpet-mqtt/limpet/edge/store"
	"github.com/limpet-mqtt/limpet/wal"
)

const (
	windowBytes = 1 << 20
	// windowBytesMax also admits an archive that the zstd program packed again.
	windowBytesMax = 32 << 20
)

// WriteStopped writes a store that no broker is using as a tar archive.
func WriteStopped(dir string, to io.Writer) error {
	in, err := store.Inspect(dir)
	if err != nil {
		return err
	}
	defer in.Close()
	return in.Backup().WriteTar(to)
}

// Backup compresses what writeTar writes of the store in dir to path, which
// changes only once that is whole.
func Backup(path, dir string, progress *Progress, writeTar func(io.Writer) error) (size int64, err error) {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return 0, fmt.Errorf("%s is not a plain file: name a file to write", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.part")
	if err != nil {
		return 0, err
	}
	defer func() {
		if err != nil {
			_ = os.Remove(file.Name())
		}
	}()
	defer progress.finish()
	err = compress(file, progress.meter(treeBytes(dir)), writeTar)
	size, _ = file.Seek(0, io.SeekCurrent)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return 0, err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return 0, err
	}
	return size, wal.RealDisk().SyncDir(filepath.Dir(path))
}

// treeBytes is only for showing progress, so it skips what it cannot read.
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

// Restore makes the backup at path the store in dir.
func Restore(path, dir string, overwrite bool, progress *Progress) error {
	defer progress.finish()
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	unpacker, err := zstd.NewReader(io.TeeReader(file, progress.meter(info.Size())),
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(windowBytesMax))
	if err != nil {
		return err
	}
	defer unpacker.Close()
	return store.Restore(dir, unpacker, overwrite)
}
