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
