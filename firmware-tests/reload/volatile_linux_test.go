package reload

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func mount(t *testing.T, kind, options string) string {
	t.Helper()
	rig.Need(t, rig.Root)
	dir := rig.TempDir(t)
	if err := syscall.Mount(kind, dir, kind, 0, options); err != nil {
		rig.Unavailable(t, fmt.Sprintf("cannot mount %s: %v", kind, err))
	}
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	return dir
}

func overlayOn(t *testing.T, upper string) string {
	t.Helper()
	for _, name := range []string{"data", "work"} {
		rig.Check(t, os.Mkdir(filepath.Join(upper, name), 0o700))
	}
	return mount(t, "overlay", fmt.Sprintf("lowerdir=%s,upperdir=%[2]s/data,workdir=%[2]s/work", rig.TempDir(t), upper))
}

func TestADataDirectoryInMemoryIsRefused(t *testing.T) {
	s := newSite(t)
	hidden := mount(t, "tmpfs", "")
	overHidden := overlayOn(t, hidden)
	rig.Check(t, syscall.Unmount(hidden, syscall.MNT_DETACH)) // as after an initramfs
	for dir, cure := range map[string]string{
		mount(t, "tmpfs", "size=16m"):               "--data",
		overlayOn(t, mount(t, "tmpfs", "size=16m")): "overlayroot=tmpfs:recurse=0",
		overHidden: "overlayroot=tmpfs:recurse=0",
	} {
		s.DataDir = filepath.Join(dir, "limpet")
		s.configure("")
		for _, command := range []string{"check", "run"} {
			if r := s.Try(command); r.Code != 1 || !strings.Contains(r.Stderr, cure) || !strings.Contains(r.Stderr, "allow_volatile") {
				t.Errorf("%s: %+v", command, r)
			}
		}
	}
	s.DataDir = filepath.Join(overlayOn(t, rig.TempDir(t)), "limpet")
	s.configure("")
	s.Run("check")
}

func TestADataDirectoryInMemoryIsNeverCalledDurable(t *testing.T) {
	s := newSite(t)
	s.DataDir = filepath.Join(mount(t, "tmpfs", ""), "limpet")
	s.configure("[storage]\nallow_volatile = true")
	s.start()
	if status := s.Run("status"); !strings.Contains(status, "durability memory") || !strings.Contains(status, "no alarms") {
		t.Errorf("with allow_volatile:\n%s", status)
	}
	s.Stop()

	bare := rig.Start(t, s.Command("run", "--listen", s.Addr, "--data", s.DataDir))
	bare.AwaitLog("alarm=storage/volatile")
}
