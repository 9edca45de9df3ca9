package main

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// cpuTime is what all threads of a process have used, in user and kernel mode.
func (t *trial) cpuTime(pid int) time.Duration {
	var used unix.Timespec
	clock := int32(^pid<<3 | 2) // as clock_getcpuclockid(3) computes it on Linux
	rig.Check(t, unix.ClockGettime(clock, &used))
	return time.Duration(used.Nano())
}

func (b *broker) cpu() time.Duration { return b.t.cpuTime(b.Pid()) }

// ownCPU is the load generator's.
func (t *trial) ownCPU() time.Duration { return t.cpuTime(os.Getpid()) }

// written is the bytes of files that the broker has dirtied.
func (b *broker) written() (bytes float64) {
	if _, err := fmt.Sscan(field(fmt.Sprintf("/proc/%d/io", b.Pid()), "write_bytes"), &bytes); err != nil {
		return unknown // The kernel was built without I/O accounting.
	}
	return bytes
}

func (b *broker) resident() float64 { return b.memory("VmRSS") }
func (b *broker) peak() float64     { return b.memory("VmHWM") }

func (b *broker) memory(name string) float64 {
	var kibibytes float64
	if _, err := fmt.Sscan(field(fmt.Sprintf("/proc/%d/status", b.Pid()), name), &kibibytes); err != nil {
		b.t.Fatalf("reading the broker's %s: %v", name, err)
	}
	return kibibytes * 1024
}

// diskUse counts allocated blocks, as du does.
func (b *broker) diskUse() (bytes float64) {
	rig.Check(b.t, filepath.Walk(b.dataDir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			bytes += 512 * float64(info.Sys().(*syscall.Stat_t).Blocks)
		}
		return err
	}))
	return bytes
}

// field returns the value in a file's first "name: value" line, or "".
func field(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// raiseFileLimit makes children inherit the limit that Go has raised for itself.
func raiseFileLimit() error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}

func (t *trial) needFiles(count int) {
	var limit syscall.Rlimit
	rig.Check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	if needed := uint64(count) + 100; limit.Cur < needed {
		rig.Unavailable(t, fmt.Sprintf("needs ulimit -n %d, or a smaller -scale", needed))
	}
}

// describeSetup says on what and how the figures were measured.
func describeSetup(o options) string {
	fileSystem := firstLine("findmnt", "--noheadings", "--output", "FSTYPE", "--target", o.dir)
	if fileSystem == "tmpfs" {
		fileSystem += " (syncs cost nothing there: choose a real disk with -dir)"
	}
	text := fmt.Sprintf("%s, %d cores, %s; data on %s; %s.",
		cmp.Or(field("/proc/cpuinfo", "Model"), field("/proc/cpuinfo", "model name"), runtime.GOARCH), runtime.NumCPU(),
		firstLine("uname", "-srm"), cmp.Or(fileSystem, o.dir),
		cmp.Or(firstLine("mosquitto", "-h"), firstLine("/usr/sbin/mosquitto", "-h"), "no Mosquitto"))
	if path := o.programs[sqlite]; path != "" {
		text += fmt.Sprintf(" With SQLite: %s.", firstLine(path, "-h"))
	}
	if path := o.programs[flashMQ]; path != "" {
		text += fmt.Sprintf(" %s.", firstLine(path, "--version"))
	}
	if path := o.programs[baseline]; path != "" {
		text += fmt.Sprintf(" The baseline is %s.", firstLine(path, "version"))
	}
	if o.procs > 0 {
		text += fmt.Sprintf(" Limpet has GOMAXPROCS=%d.", o.procs)
	}
	if o.bits32 {
		text += " Limpet is a 32-bit build."
	}
	if o.scale != 1 {
		text += fmt.Sprintf(" Sizes and durations are %g times those named.", o.scale)
	}
	return text
}

func firstLine(program string, args ...string) string {
	output, _ := exec.Command(program, args...).Output()
	line, _, _ := strings.Cut(string(output), "\n")
	return line
}
