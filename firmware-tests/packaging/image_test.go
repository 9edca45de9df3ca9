package packaging

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/card"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func TestImageIsFitForCloning(t *testing.T) {
	t.Parallel()
	const bootBytes = 4 << 20
	rig.NewDisk(t, 16<<20) // Skips the test where there are no loop devices.
	r := newCard(t, elfARM)
	r.write("etc/machine-id", strings.Repeat("5a", 16)+"\n")
	r.write("var/lib/dbus/machine-id", r.read("etc/machine-id"))
	r.write("var/lib/limpet/admin.token", "from an earlier boot")
	r.write("var/lib/limpet/log/1", "from an earlier boot")
	image := card.NewImage(t, card.Partition{Dir: t.TempDir(), Bytes: bootBytes}, card.Partition{Dir: r.dir, Bytes: 48 << 20})
	config := configFile(t, fmt.Sprintf(bridgeConfig, ""))

	before := card.Run(t, "cksum", image)
	wantRefusal(t, "--erase-data", "--config", config, image)
	if card.Run(t, "cksum", image) != before {
		t.Error("the refusal changed the image")
	}
	prepareCard(t, "--config", config, "--erase-data", image)
	prepareCard(t, "--config", config, image)

	partition := fmt.Sprint(image, "?offset=", card.FirstOffset+bootBytes)
	card.Run(t, rig.Program(t, "e2fsck"), "-fn", partition)
	copied := root{t, t.TempDir()}
	card.Run(t, rig.Program(t, "debugfs"), "-R", "rdump / "+copied.dir, partition)
	data, err := os.ReadDir(copied.path("var/lib/limpet"))
	if err != nil || len(data) > 0 || copied.read("etc/machine-id") != "" || copied.has("var/lib/dbus/machine-id") {
		t.Errorf("clones would share data or a machine id:\n%s", copied.snapshot())
	}
	if copied.read("usr/bin/limpet") != read(t, release(t, "bin/limpet-linux-armv6")) || !copied.has(unitLink) {
		t.Errorf("the service is not installed:\n%s", copied.snapshot())
	}
}

const rootBytes = 48 << 20

// newImage has a root partition, and then one with a copy of data.
func newImage(t *testing.T, data string) string {
	rig.NewDisk(t, 16<<20) // Skips the test where there are no loop devices.
	return card.NewImage(t, card.Partition{Dir: newCard(t, elfARM).dir, Bytes: rootBytes}, card.Partition{Dir: data, Bytes: 8 << 20})
}

func TestClonesDoNotShareADataPartition(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	prepareCard(t, newImage(t, data))

	card.Write(t, data, "admin.token", "from an earlier boot")
	image := newImage(t, data)
	wantRefusal(t, "another partition", image)
	wantRefusal(t, "another partition", "--single", "--erase-data", image)
	prepareCard(t, "--single", image)
}

// An image whose machine was killed has its latest files only in the journal.
func TestClonesDoNotShareWhatIsInTheJournal(t *testing.T) {
	t.Parallel()
	const script = `mount -o "loop,$3" "$0" "$1"; mkdir -p "$1/var/lib/limpet"; echo x >"$1/var/lib/limpet/admin.token"
		sync "$1/var/lib/limpet/admin.token"; cp "$0" "$2"`
	for offset, reason := range map[int]string{card.FirstOffset: "every clone would have the tokens", card.FirstOffset + rootBytes: "another partition"} {
		killed := filepath.Join(t.TempDir(), "killed.img")
		card.Run(t, rig.Program(t, "unshare"), "--mount", "sh", "-ec", script, newImage(t, t.TempDir()), t.TempDir(), killed, fmt.Sprint("offset=", offset))
		wantRefusal(t, reason, killed)
	}
}

func TestImageIsReleased(t *testing.T) {
	t.Parallel()
	image, tools, temporary := newImage(t, t.TempDir()), t.TempDir(), t.TempDir()
	// As udev does, this keeps the loop device open for a moment longer.
	card.Write(t, tools, "umount", fmt.Sprintf("#!/bin/sh\nexec 3<\"$(findmnt -no SOURCE \"$1\")\"\nsleep 0.5 >&- 2>&- &\nexec %s \"$1\"\n", rig.Program(t, "umount")))
	card.Run(t, "chmod", "+x", filepath.Join(tools, "umount"))
	for config, code := range map[string]int{"[log]": 0, "[lgo]": 1} {
		cmd := exec.Command(release(t, "configs/packaging/prepare-card"), "--config", configFile(t, config), image)
		cmd.Env = append(cmd.Environ(), "PATH="+tools+":"+os.Getenv("PATH"), "TMPDIR="+temporary)
		if result := rig.Run(t, cmd); result.Code != code {
			t.Errorf("%s: got %+v, want code %d", config, result, code)
		}
		if left := card.Run(t, rig.Program(t, "losetup"), "-j", image) + card.Run(t, "ls", "-A", temporary); left != "" {
			t.Errorf("%s: left behind %s", config, left)
		}
	}
}
