package rig

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// attachLoop backs a free loop device with anonymous memory.
func attachLoop(size int64) (*os.File, error) {
	image, err := unix.MemfdCreate("limpet-disk", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(image) }()
	if err := unix.Ftruncate(image, size); err != nil {
		return nil, err
	}
	config := unix.LoopConfig{Fd: uint32(image), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	for range 100 {
		var number int
		err := withFile("/dev/loop-control", func(fd int) (err error) {
			number, err = unix.IoctlRetInt(fd, unix.LOOP_CTL_GET_FREE)
			return err
		})
		if err != nil {
			return nil, err
		}
		device, err := os.OpenFile(fmt.Sprintf("/dev/loop%d", number), os.O_RDWR, 0)
		if err != nil {
			return nil, err
		}
		if err = unix.IoctlLoopConfigure(int(device.Fd()), &config); err == nil {
			return device, nil
		}
		_ = device.Close()
		if !errors.Is(err, unix.EBUSY) { // EBUSY: someone else was quicker.
			return nil, err
		}
	}
	return nil, errors.New("all are busy")
}

func mount(device, dir, kind string) error {
	return os.NewSyscallError("mount", unix.Mount(device, dir, kind, unix.MS_NOATIME, ""))
}

// shutDown makes the file system drop all further writes, its journal's included.
func shutDown(dir string) error {
	const ioctlShutdown, noLogFlush = 0x8004587d, 2
	return withFile(dir, func(fd int) error { return unix.IoctlSetPointerInt(fd, ioctlShutdown, noLogFlush) })
}

func syncFileSystem(dir string) error { return withFile(dir, unix.Syncfs) }

func withFile(path string, use func(fd int) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(use(int(f.Fd())), f.Close())
}
