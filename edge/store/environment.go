package store

import (
	"math"
	"time"

	"golang.org/x/sys/unix"

	"github.com/limpet-mqtt/limpet/wal"
)

// Environment is all that a Store asks of the world, so that a simulation can stand
// in for it.
type Environment struct {
	Disk wal.Disk
	// Go runs work away from the core, and after it done on the core.
	Go func(work, done func())
	// Elapsed is a monotonic clock.
	Elapsed func() time.Duration
	Clocks  func() Clocks
	// FreeBytes and TotalBytes tell of the file system that holds dir.
	FreeBytes, TotalBytes func(dir string) int64
}

// RealEnvironment returns this computer. post must run a function on the core.
func RealEnvironment(post func(func())) Environment {
	start := time.Now()
	return Environment{
		Disk: wal.RealDisk(),
		Go: func(work, done func()) {
			go func() {
				work()
				post(done)
			}()
		},
		Elapsed:    func() time.Duration { return time.Since(start) },
		Clocks:     readClocks,
		FreeBytes:  freeBytes,
		TotalBytes: totalBytes,
	}
}

func freeBytes(dir string) int64 {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil || stat.Blocks == 0 {
		return math.MaxInt64 // Unknown: a write will tell.
	}
	return int64(stat.Bavail * uint64(stat.Bsize))
}

func totalBytes(dir string) int64 {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil || stat.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(stat.Blocks * uint64(stat.Bsize))
}
