package rig

import (
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Process is a running program.
type Process struct {
	t    T
	cmd  *exec.Cmd
	log  *transcript
	done chan struct{}
}

// Start runs cmd in the background. Its output is kept, and shown if the test fails.
func Start(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	return start(t, cmd, newTranscript(t, cmd.String()))
}

func start(t T, cmd *exec.Cmd, log *transcript) *Process {
	t.Helper()
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	if cmd.Stderr == nil {
		cmd.Stderr = log
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	dieWithParent(cmd.SysProcAttr)
	cmd.WaitDelay = time.Second

	p := &Process{t: t, cmd: cmd, log: log, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// To the kernel the parent is this thread, so it must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // The outcome is in cmd.ProcessState.
		}
	}()
	Check(t, <-started)
	t.Cleanup(p.Kill)
	return p
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Running reports whether the process has not ended yet.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		Check(p.t, err)
	}
}

// Wait waits for the end and returns the exit code, or -1 after a fatal signal.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(Patience):
		p.t.Fatalf("timed out waiting for the end of %s", p.cmd)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and expects exit code 0.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	if p.Wait() != 0 {
		p.t.Fatalf("after SIGTERM, %s ended with %s", p.cmd, p.cmd.ProcessState)
	}
}

// Kill sends SIGKILL and waits. This is no power cut: the page cache survives it.
func (p *Process) Kill() {
	p.t.Helper()
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

// Log returns the output so far. A Gateway's or Mosquitto's spans its restarts.
func (p *Process) Log() string { return p.log.String() }

// AwaitLog waits until the output contains text.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	Eventually(p.t, "a log line with "+text, func() bool { return strings.Contains(p.Log(), text) })
}

// AwaitServing waits until the process serves connections on a TCP address.
func (p *Process) AwaitServing(addr string) {
	p.t.Helper()
	Eventually(p.t, "a server on "+addr, func() bool { return !p.Running() || serving(addr) })
	if !p.Running() {
		p.t.Fatalf("%s ended with %s before it served %s", p.cmd, p.cmd.ProcessState, addr)
	}
}

// serving connects and hangs up. The kernel accepts as soon as the port is
// bound; only a server that is running hangs up in turn.
func serving(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(Patience))
	_ = conn.(*net.TCPConn).CloseWrite()
	_, err = io.Copy(io.Discard, conn)
	return err == nil
}

// Result is what a finished command left behind.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs cmd to its end, whatever the exit code.
func Run(t T, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	code := Start(t, cmd).Wait()
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: code}
}

// transcript keeps the latest output of a program.
type transcript struct {
	mu   sync.Mutex
	text []byte
}

const (
	transcriptKept  = 4 << 20
	transcriptShown = 8 << 10
)

func newTranscript(t T, name string) *transcript {
	log := new(transcript)
	t.Cleanup(func() {
		if text := log.String(); t.Failed() && text != "" {
			t.Logf("last output of %s:\n%s", name, text[max(0, len(text)-transcriptShown):])
		}
	})
	return log
}

func (l *transcript) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.text) > 2*transcriptKept {
		l.text = append(l.text[:0], l.text[len(l.text)-transcriptKept:]...)
	}
	l.text = append(l.text, p...)
	return len(p), nil
}

func (l *transcript) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.text)
}
