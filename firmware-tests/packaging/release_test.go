package packaging

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/card"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const version = "v0.1.0"

var (
	scratch  string // lasts for all tests
	building sync.Once
	built    bool
)

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "limpet-packaging"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	m.Run()
}

const maintainer = "The plant's IT <it@example.invalid>"

func originURL() string { return "file://" + filepath.Join(scratch, "origin") }

// release returns a path in a clone where "make dist" has run. Its origin has
// the working tree as one commit, tagged with version.
func release(t *testing.T, path ...string) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		rig.Unavailable(t, "releases are built on Linux")
	}
	rig.Need(t, "git", "make")
	checkout := filepath.Join(scratch, "checkout")
	building.Do(func() {
		commitWorkingTree(t, filepath.Join(scratch, "origin"))
		card.Run(t, "git", "clone", "-q", originURL(), checkout)
		shareTools(t, checkout)
		// Other test packages may be compiling for these now, and Go's cache shares only finished work.
		for _, arch := range []rig.Arch{rig.Native, rig.ARMv6, rig.ARMv7, rig.ARM64} {
			rig.Binary(t, arch)
		}
		card.Run(t, "make", "-C", checkout, "dist", "MAINTAINER="+maintainer)
		built = true
	})
	if !built {
		t.Fatal("the release could not be built")
	}
	return filepath.Join(append([]string{checkout}, path...)...)
}

func commitWorkingTree(t *testing.T, origin string) {
	card.Run(t, "git", "init", "-q", origin)
	card.Write(t, origin, ".git/info/exclude", ".tools\n") // It may be a link, which .gitignore lets through.
	git := func(args ...string) string {
		return card.Run(t, "git", append([]string{
			"-C", rig.ModuleRoot(t), "--git-dir", filepath.Join(origin, ".git"), "--work-tree", ".",
			"-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgSign=false", "-c", "tag.gpgSign=false",
		}, args...)...)
	}
	git("add", ".")
	git("commit", "-qnm", "Snapshot")
	git("tag", version)
	// Looking at each file tells "go test" that a cached result depends on it.
	for name := range strings.SplitSeq(git("ls-files", "-z"), "\x00") {
		_, _ = os.Stat(filepath.Join(rig.ModuleRoot(t), name))
	}
}

// shareTools saves a clone from building nfpm again.
func shareTools(t *testing.T, checkout string) {
	tools := filepath.Join(rig.ModuleRoot(t), ".tools")
	rig.Check(t, os.MkdirAll(tools, 0o755))
	card.Link(t, checkout, ".tools", tools)
	card.Write(t, checkout, ".git/info/exclude", ".tools\n")
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	rig.Check(t, err)
	return string(text)
}

func exists(path ...string) bool {
	_, err := os.Lstat(filepath.Join(path...))
	return err == nil
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func inDir(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	return cmd
}

func TestEachTarballRunsOnItsProcessor(t *testing.T) {
	t.Parallel()
	for arch, emulator := range map[string][]string{
		"armv6": {"qemu-arm-static", "-cpu", "arm1176"},
		"armv7": {"qemu-arm-static", "-cpu", "cortex-a7"},
		"arm64": {"qemu-aarch64-static", "-cpu", "cortex-a53"},
		"amd64": {"qemu-x86_64-static"},
	} {
		t.Run(arch, func(t *testing.T) {
			name, dir := "limpet-"+version+"-linux-"+arch, t.TempDir()
			listing := card.Run(t, "tar", "-C", dir, "-xvf", release(t, "dist", name+".tar.gz"))
			wantAll(t, listing, "/docs/install.md", "/configs/limpet.toml", "/limpet.service", "/busybox.init", "/openwrt.init", "/limpet.1")
			path := filepath.Join(dir, name, "limpet")
			binary := read(t, path)
			if len(binary) >= 14<<20 {
				t.Errorf("the binary has %d bytes, which is not under 14 MiB", len(binary))
			}
			if binary != read(t, release(t, "dist", "limpet-linux-"+arch)) {
				t.Error("the tarball's binary is not the bare one")
			}
			wantAll(t, card.Run(t, "go", "version", "-m", path), "CGO_ENABLED=0")
			wantAll(t, card.Run(t, rig.Program(t, emulator[0]), append(emulator[1:], path, "version")...), "limpet "+version+" linux/")
		})
	}
}

func TestChecksumsCoverEverything(t *testing.T) {
	t.Parallel()
	output := card.Output(t, inDir(release(t, "dist"), "sha256sum", "--check", "SHA256SUMS"))
	files, err := os.ReadDir(release(t, "dist"))
	rig.Check(t, err)
	if got := strings.Count(output, ": OK\n"); got != 4+4+3 || len(files) != got+1 {
		t.Errorf("want sums for four binaries, four tarballs and three packages; of %d files, got:\n%s", len(files), output)
	}
}

func TestAnotherCloneBuildsTheSameBytes(t *testing.T) {
	t.Parallel()
	sums, dir := read(t, release(t, "dist", "SHA256SUMS")), t.TempDir()
	card.Run(t, "sh", "-c", `umask 077 && git clone -q "$0" "$1"`, originURL(), dir)
	shareTools(t, dir)
	card.Output(t, inDir(dir, "sh", "-c", "umask 077 && TZ=NZST-12 make dist ARCHES=armv6 MAINTAINER=\"$0\"", maintainer))
	again := strings.Split(strings.TrimSpace(read(t, dir, "dist", "SHA256SUMS")), "\n")
	if len(again) != 3 {
		t.Errorf("want a binary, a tarball and a package, got %q", again)
	}
	wantAll(t, sums, again...)
}

func TestMakeInstall(t *testing.T) {
	t.Parallel()
	release(t)
	clone, prefix := t.TempDir(), filepath.Join(t.TempDir(), "Jo's tools")
	card.Run(t, "git", "clone", "-q", originURL(), clone)
	card.Run(t, "make", "-C", clone, "install", "PREFIX="+prefix)
	rig.Check(t, os.RemoveAll(clone))

	wantAll(t, card.Run(t, filepath.Join(prefix, "bin/limpet"), "version"), "limpet "+version)
	wantAll(t, card.Run(t, "find", prefix, "-type", "f", "-size", "+1"),
		"man1/limpet.1.gz", "bash-completion/completions/limpet", "site-functions/_limpet", "limpet.fish")
}

// The module comes from the local repository, and its dependencies from the
// module cache, so this needs no network and leaves nothing in that cache.
func TestGoInstall(t *testing.T) {
	t.Parallel()
	module := strings.TrimSpace(card.Output(t, inDir(release(t), "go", "list", "-m")))
	cache := strings.TrimSpace(card.Run(t, "go", "env", "GOMODCACHE"))
	dir := t.TempDir()
	cmd := inDir(dir, "go", "install", "-trimpath", "-modcacherw", "-tags=nethttpomithttp2", "-ldflags=-s -w", module+"/cmd/limpet@"+version)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOBIN="+dir, "GOMODCACHE="+filepath.Join(dir, "modules"),
		"GOPROXY=file://"+cache+"/cache/download", "GONOPROXY="+module, "GOSUMDB=off", "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url."+originURL()+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	card.Output(t, cmd)
	wantAll(t, card.Run(t, filepath.Join(dir, "limpet"), "version"), "limpet "+version[1:])
}

func TestScriptsPassShellcheck(t *testing.T) {
	t.Parallel()
	scripts, _ := filepath.Glob("../../configs/packaging/*")
	args := []string{"--shell=sh", "../system/mkimage.sh"}
	for _, path := range scripts {
		if strings.HasPrefix(read(t, path), "#!") {
			args = append(args, path)
		}
	}
	card.Run(t, rig.Program(t, "shellcheck"), args...)
}

func TestManPageHasEveryCommand(t *testing.T) {
	t.Parallel()
	page := rig.Run(t, exec.Command(rig.Program(t, "groff"), "-man", "-ww", "-Tascii", "-P-cbou", release(t, "configs/packaging/limpet.1")))
	if page.Code != 0 || page.Stderr != "" {
		t.Errorf("groff: %s", page.Stderr)
	}
	for line := range strings.Lines(card.Run(t, release(t, "bin/limpet"), "__complete", "")) {
		if command, _, ok := strings.Cut(line, "\t"); ok && command != "help" {
			wantAll(t, page.Stdout, "\n       "+command)
		}
	}
}
