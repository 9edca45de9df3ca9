package store

import (
	"hash/fnv"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

var bootID = sync.OnceValue(func() uint64 {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return 0
	}
	hash := fnv.New64a()
	_, _ = hash.Write(id) // A hash cannot fail.
	return hash.Sum64()
})

func readClocks() Clocks {
	var clocks Clocks
	var uptime unix.Timespec
	if unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) == nil {
		clocks.Boot, clocks.Uptime = bootID(), time.Duration(uptime.Nano())
	}
	// A board without a clock battery boots in the past, and steps later.
	var timex unix.Timex
	if state, err := unix.Adjtimex(&timex); err == nil && state != unix.TIME_ERROR {
		clocks.Wall = time.Duration(time.Now().UnixNano())
	}
	return clocks
}

// allocate gives f size bytes of disk, without writing them where it can.
func allocate(f *os.File, size int64) error {
	if unix.Fallocate(int(f.Fd()), 0, 0, size) == nil {
		return nil
	}
	_, err := f.Write(make([]byte, size))
	return err
}
