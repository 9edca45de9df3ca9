//go:build !linux

package tty

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

func enableRS485(int) error { return errors.ErrUnsupported }

func discardOutput(fd int) error { return unix.IoctlSetPointerInt(fd, unix.TIOCFLUSH, unix.TCOFLUSH) }

func isPseudo(file *os.File) bool { return strings.HasPrefix(file.Name(), "/dev/ttys") }
