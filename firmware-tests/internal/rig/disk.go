package rig

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Disk is a file system on a loop device of its own. The device's contents are
// in memory, so syncs are quick and only what is written takes room.
type Disk struct {
	Dir string // the mount point

	t      T
	kind   string
	device *os.File // The kernel detaches it once this is closed and Dir unmounted.
}

// NewDisk makes and mounts ext4 of that many bytes. It needs root.
func NewDisk(t T, size int64) *Disk {
	t.Helper()
	return NewDiskOfKind(t, "ext4", size)
}

// NewDiskOfKind is NewDisk for any file system that the kernel can shut down.
func NewDiskOfKind(t T, kind string, size int64) *Disk {
	t.Helper()
	Need(t, Root, "mkfs."+kind)
	device, err := attachLoop(size)
	if err != nil {
		Unavailable(t, "needs a loop device: "+err.Error())
	}
	closeLater(t, device)
	d := &Disk{Dir: TempDir(t), t: t, kind: kind, device: device}

	args := []string{"-q"}
	if kind == "ext4" {
		// Lazy initialisation would go on writing in the background.
		args = append(args, "-b", "4096", "-m", "0", "-E", "lazy_itable_init=0,lazy_journal_init=0")
	}
	if mkfs := Run(t, exec.Command(Program(t, "mkfs."+kind), append(args, device.Name())...)); mkfs.Code != 0 {
		t.Fatalf("mkfs.%s: %s", kind, mkfs.Stderr)
	}
	d.unmountLater()
	Check(t, mount(device.Name(), d.Dir, kind))
	return d
}

// unmountLater starts a shell that unmounts the disk when its input closes,
// which also happens if the test process is killed.
func (d *Disk) unmountLater() {
	d.t.Helper()
	janitor := exec.Command("sh", "-c", `read _; umount --lazy "$0"`, d.Dir)
	janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, err := janitor.StdinPipe()
	Check(d.t, err)
	Check(d.t, janitor.Start())
	d.t.Cleanup(func() {
		input.Close()
		_ = janitor.Wait() // If the disk is still mounted, removing Dir says so.
	})
}

// NewGateway returns a gateway whose data directory is on the disk.
func (d *Disk) NewGateway() *Gateway {
	d.t.Helper()
	g := NewGateway(d.t)
	g.DataDir = filepath.Join(d.Dir, "data")
	return g
}

// CutPower ends the processes and the disk at once, so that what was not synced
// is gone, and mounts the disk again as the next boot would.
func (d *Disk) CutPower(users ...*Process) {
	d.t.Helper()
	// A sync that overlaps the shutdown can report success for data that is lost,
	// so no thread may be running, or in a system call, by then.
	for _, p := range users {
		p.Signal(syscall.SIGSTOP)
		Eventually(d.t, "every thread to stop", func() bool { return !p.Running() || stopped(p.Pid()) })
	}
	Check(d.t, shutDown(d.Dir))
	for _, p := range users {
		p.Kill()
	}
	// A child that another test is starting holds our descriptors until its exec.
	Eventually(d.t, "the disk to unmount", func() bool { return syscall.Unmount(d.Dir, 0) == nil })
	// A mount namespace that another test made meanwhile keeps the dead file system
	// alive, and mounting would bring that back.
	Eventually(d.t, "the device to be free", func() bool {
		syscall.ForkLock.RLock() // Or a child would keep this claim.
		defer syscall.ForkLock.RUnlock()
		device, err := os.OpenFile(d.device.Name(), os.O_RDONLY|os.O_EXCL, 0)
		return err == nil && device.Close() == nil
	})
	Check(d.t, mount(d.device.Name(), d.Dir, d.kind))
}

// stopped reports whether every thread of a process is stopped or has ended.
func stopped(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
	for _, thread := range threads {
		stat, err := os.ReadFile(thread)
		if err != nil {
			return false
		}
		state := stat[bytes.LastIndexByte(stat, ')')+2]
		if !strings.ContainsRune("TtZX", rune(state)) {
			return false
		}
	}
	return true
}

// Fill takes all free space but about leave bytes, until release is called.
func (d *Disk) Fill(leave int64) (release func()) {
	d.t.Helper()
	ballast, err := os.CreateTemp(d.Dir, "ballast")
	Check(d.t, err)
	block := make([]byte, 4096)
	var size int64
	// Syncing returns space that ext4 had set aside for metadata: take that too.
	for before := int64(-1); size > before; {
		before = size
		for err = nil; err == nil; {
			var n int
			n, err = ballast.Write(block)
			size += int64(n)
		}
		if !errors.Is(err, syscall.ENOSPC) {
			Check(d.t, err)
		}
		Check(d.t, ballast.Sync())
	}
	Check(d.t, errors.Join(ballast.Truncate(max(0, size-leave)), ballast.Sync(), ballast.Close()))
	return func() {
		d.t.Helper()
		Check(d.t, os.Remove(ballast.Name()))
		d.Sync()
	}
}

// Sync writes out whatever the file system holds in the page cache.
func (d *Disk) Sync() {
	d.t.Helper()
	Check(d.t, syncFileSystem(d.Dir))
}

// Written returns how many bytes have been written to the device. It syncs
// first, so writes that were still in the page cache count.
func (d *Disk) Written() int64 {
	d.t.Helper()
	d.Sync()
	stat, err := os.ReadFile(filepath.Join("/sys/block", filepath.Base(d.device.Name()), "stat"))
	Check(d.t, err)
	sectors, err := strconv.ParseInt(strings.Fields(string(stat))[6], 10, 64)
	Check(d.t, err)
	return sectors * 512
}
