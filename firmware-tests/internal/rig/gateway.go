package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Gateway is an installation of limpet. Its fields may be changed before
// Configure and Start; it can be started again and again.
type Gateway struct {
	*Process // the latest start

	Dir        string // working directory, for the config and files that it names
	ConfigPath string
	DataDir    string
	Addr       string // of the default listener; Start waits for it
	Arch       Arch
	Env        []string // added to the environment
	Wrapper    []string // a command that "limpet run" goes under, such as Strace's

	t   T
	log *transcript
}

// NewGateway returns a gateway that has neither a config nor a process yet.
func NewGateway(t T) *Gateway {
	t.Helper()
	dir := TempDir(t)
	return &Gateway{
		Dir:        dir,
		ConfigPath: filepath.Join(dir, "limpet.toml"),
		DataDir:    filepath.Join(dir, "data"),
		Addr:       FreeAddr(t),
		t:          t,
		log:        newTranscript(t, "limpet in "+dir),
	}
}

// StartGateway is NewGateway, Configure and Start.
func StartGateway(t T, config string) *Gateway {
	t.Helper()
	g := NewGateway(t)
	g.Configure(config)
	g.Start()
	return g
}

// Configure saves config with the test's defaults added: storage.dir is
// DataDir, and unless config has a table of that name, [admin] is off and the
// one [[listener]] is on Addr and open to all. To save a file as it is, use
// WriteFile with ConfigPath.
func (g *Gateway) Configure(config string) {
	g.t.Helper()
	for _, table := range [][2]string{
		{"[[listener]]", fmt.Sprintf("address = %q\nallow_anonymous = true\n", g.Addr)},
		{"[admin]", "address = \"\"\n"},
		{"[storage]", ""},
	} {
		if !strings.Contains(config, table[0]) {
			config += "\n" + table[0] + "\n" + table[1]
		}
	}
	config = strings.Replace(config, "[storage]", fmt.Sprintf("[storage]\ndir = %q", g.DataDir), 1)
	WriteFile(g.t, g.ConfigPath, config)
}

// Start starts "limpet run" with the config and args, and waits until it serves Addr.
func (g *Gateway) Start(args ...string) {
	g.t.Helper()
	g.Launch(args...)
	g.AwaitServing(g.Addr)
}

// Launch is Start without the wait.
func (g *Gateway) Launch(args ...string) {
	g.t.Helper()
	cmd := g.command(g.Wrapper, append([]string{"run", "--config", g.ConfigPath}, args...))
	g.Process = start(g.t, cmd, g.log)
}

// Command prepares limpet with exactly these arguments, for Run or Start.
func (g *Gateway) Command(args ...string) *exec.Cmd {
	g.t.Helper()
	return g.command(nil, args)
}

func (g *Gateway) command(wrapper, args []string) *exec.Cmd {
	g.t.Helper()
	words := slices.Concat(wrapper, g.Arch.command(g.t), args)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir = g.Dir
	cmd.Env = append(os.Environ(), g.Env...)
	return cmd
}

// Try runs limpet with args and --config to its end, whatever the exit code.
func (g *Gateway) Try(args ...string) Result {
	g.t.Helper()
	return Run(g.t, g.Command(slices.Concat(args, []string{"--config", g.ConfigPath})...))
}

// Run is Try for a command that must succeed. It returns standard output.
func (g *Gateway) Run(args ...string) string {
	g.t.Helper()
	result := g.Try(args...)
	if result.Code != 0 {
		g.t.Fatalf("limpet %s: exit code %d\n%s%s", strings.Join(args, " "), result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// Strace returns a Wrapper that applies a fault, such as "delay_exit=10ms" or
// "error=EIO", to every sync. The gateway remains the process that was started.
func Strace(t T, fault string) []string {
	t.Helper()
	return append(syncFaultCommand(t, fault), "-D", "-qq", "--seccomp-bpf")
}

// InjectSyncFault applies a fault as Strace does, but to a running process and
// only until heal is called.
func (p *Process) InjectSyncFault(fault string) (heal func()) {
	p.t.Helper()
	Need(p.t, Root) // Most systems let no one else trace a sibling.
	words := append(syncFaultCommand(p.t, fault), "-p", strconv.Itoa(p.Pid()))
	tracer := Start(p.t, exec.Command(words[0], words[1:]...))
	tracer.AwaitLog("attached")
	return func() {
		tracer.Signal(os.Interrupt)
		tracer.Wait()
	}
}

func syncFaultCommand(t T, fault string) []string {
	t.Helper()
	return []string{Program(t, "strace"), "-f", "-o", os.DevNull, "-e", "signal=none",
		"-e", "trace=fsync,fdatasync", "-e", "inject=fsync,fdatasync:" + fault}
}
