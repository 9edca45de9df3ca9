package rig

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Arch is a processor to build for. The zero value is this machine's.
type Arch struct {
	Name     string
	goEnv    []string
	emulator []string
	built    string // a binary to take as it is
}

// Built stands for a binary of another version that runs on this machine.
func Built(path string) Arch { return Arch{Name: path, built: path} }

// The processors that the binary can be run as.
var (
	Native = Arch{}
	ARMv6  = Arch{Name: "armv6", goEnv: []string{"GOARCH=arm", "GOARM=6"}, emulator: []string{"qemu-arm-static", "-cpu", "arm1176"}}
	ARMv7  = Arch{Name: "armv7", goEnv: []string{"GOARCH=arm", "GOARM=7"}, emulator: []string{"qemu-arm-static", "-cpu", "cortex-a7"}}
	ARM64  = Arch{Name: "arm64", goEnv: []string{"GOARCH=arm64"}, emulator: []string{"qemu-aarch64-static", "-cpu", "cortex-a53"}}
	I386   = Arch{Name: "386", goEnv: []string{"GOARCH=386"}}
)

func (a Arch) String() string {
	if a.Name == "" {
		return "native"
	}
	return a.Name
}

// command returns the words that run the binary.
func (a Arch) command(t T) []string {
	t.Helper()
	if a.emulator == nil {
		return []string{Binary(t, a)}
	}
	Need(t, a.emulator[0])
	return append(a.emulator[:len(a.emulator):len(a.emulator)], Binary(t, a))
}

var binaries sync.Map // Arch.Name to func() (path string, err error)

// Binary returns the path of limpet, built as for a release. LIMPET_BINARY
// names a native one to use instead.
func Binary(t T, arch Arch) string {
	t.Helper()
	if arch.Name == "" {
		arch.built = os.Getenv("LIMPET_BINARY")
	}
	if arch.built != "" {
		_, err := os.Stat(arch.built)
		Check(t, err)
		return arch.built
	}
	once, _ := binaries.LoadOrStore(arch.Name, sync.OnceValues(func() (string, error) { return build(arch) }))
	path, err := once.(func() (string, error))()
	Check(t, err)
	return path
}

// build keeps binaries in the user's cache under a fingerprint of the sources,
// so that the test packages of one run share them.
func build(arch Arch) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	sources, err := fingerprint(root)
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "limpet-tests", arch.String())
	unlock, err := lockDir(cache)
	if err != nil {
		return "", err
	}
	defer unlock()

	path := filepath.Join(cache, sources, "limpet")
	if now := time.Now(); os.Chtimes(path, now, now) == nil {
		return path, nil
	}
	removeUnused(cache)
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-tags=nethttpomithttp2",
		"-ldflags=-s -w -X main.version=test", "-o", path+".new", "./cmd/limpet")
	cmd.Dir = root
	cmd.Env = append(append(os.Environ(), "CGO_ENABLED=0"), arch.goEnv...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building limpet (%s): %w\n%s", arch, err, out)
	}
	return path, os.Rename(path+".new", path)
}

// ModuleRoot returns the directory that holds go.mod.
func ModuleRoot(t T) string {
	t.Helper()
	root, err := moduleRoot()
	Check(t, err)
	return root
}

func moduleRoot() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("no go.mod above the working directory: %w", fs.ErrNotExist)
}

// fingerprint sums up what the binary is built from. Looking at each file also
// tells "go test" that a cached result depends on it.
func fingerprint(root string) (string, error) {
	sum := sha256.New()
	fmt.Fprintln(sum, runtime.Version(), os.Getenv("GOFLAGS"))
	visit := func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "testdata":
			return fs.SkipDir
		case entry.IsDir() || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(sum, path, info.Size(), info.ModTime().UnixNano())
		}
		return nil
	}
	for _, name := range []string{"go.mod", "go.sum", "cmd", "edge", "wal", "bridge", "serialio", "configs"} {
		if err := filepath.WalkDir(filepath.Join(root, name), visit); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:8]), nil
}

func lockDir(dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = f.Close() }
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// removeUnused deletes the binaries that no test process has asked for lately.
func removeUnused(cache string) {
	paths, _ := filepath.Glob(filepath.Join(cache, "*", "limpet"))
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > 6*time.Hour {
			_ = os.RemoveAll(filepath.Dir(path))
		}
	}
}
