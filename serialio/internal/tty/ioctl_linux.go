package tty

import (
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// serialRS485 is the kernel's struct serial_rs485.
type serialRS485 struct {
	flags uint32
	_     [7]uint32
}

const (
	rs485Enabled      = 1 << 0
	rs485RTSOnSend    = 1 << 1
	rs485RTSAfterSend = 1 << 2
)

// enableRS485 has the driver switch the transceiver with RTS. It keeps the
// polarity and delays that the device tree has set.
func enableRS485(fd int) error {
	var config serialRS485
	if err := config.ioctl(fd, unix.TIOCGRS485); err != nil {
		return err
	}
	config.flags |= rs485Enabled
	if config.flags&(rs485RTSOnSend|rs485RTSAfterSend) == 0 {
		config.flags |= rs485RTSOnSend
	}
	return config.ioctl(fd, unix.TIOCSRS485)
}

func (c *serialRS485) ioctl(fd int, request uintptr) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(c))); errno != 0 {
		return errno
	}
	return nil
}

func discardOutput(fd int) error { return unix.IoctlSetInt(fd, unix.TCFLSH, unix.TCOFLUSH) }

func isPseudo(file *os.File) bool {
	const firstMajor, lastMajor = 136, 143
	info, err := file.Stat()
	if err != nil {
		return false
	}
	major := unix.Major(info.Sys().(*syscall.Stat_t).Rdev)
	return major >= firstMajor && major <= lastMajor
}
