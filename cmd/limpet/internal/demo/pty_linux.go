package demo

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// openPTY returns one end of a new pseudo-terminal, and the path of the other.
func openPTY() (wire *os.File, port string, err error) {
	// Only a non-blocking file lets Close interrupt a Write.
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, "", fmt.Errorf("/dev/ptmx: %w", err)
	}
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	if err == nil {
		err = unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, "", fmt.Errorf("/dev/ptmx: %w", err)
	}
	return os.NewFile(uintptr(fd), "/dev/ptmx"), fmt.Sprint("/dev/pts/", number), nil
}
