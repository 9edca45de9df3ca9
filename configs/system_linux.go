package configs

import (
	"errors"

	"golang.org/x/sys/unix"
)

// isOpenForWriting tells a slow copy from a finished one: the kernel refuses a
// read lease on a file that anyone has open for writing. It answers only root
// and the file's owner; for others the result is false.
func isOpenForWriting(path string) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }() // which ends the lease
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	return errors.Is(err, unix.EAGAIN)
}

// isSizedLikeTmpfs recognises the upper layer of an overlay, whose figures show
// through: tmpfs gets half of the memory, and reserves nothing for root.
func isSizedLikeTmpfs(path string) bool {
	var disk unix.Statfs_t
	var machine unix.Sysinfo_t
	if unix.Statfs(path, &disk) != nil || unix.Sysinfo(&machine) != nil {
		return false
	}
	share := float64(disk.Blocks) * float64(disk.Bsize) / (float64(machine.Totalram) * float64(machine.Unit))
	// The memory grows a little after the mount, when the initramfs is freed.
	return disk.Bfree == disk.Bavail && share > 0.47 && share < 0.501
}
