// Package card makes the images of SD cards, and runs the build and system
// tools that the tests of installation need.
package card

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const (
	sectorBytes = 512
	// FirstOffset is where the first partition starts. The others follow without gaps.
	FirstOffset = 1 << 20
)

// A Partition is an ext4 file system that starts as a copy of Dir.
type Partition struct {
	Dir   string
	Bytes int64
}

// NewImage returns the path of a sparse disk image with up to four partitions.
func NewImage(t rig.T, partitions ...Partition) string {
	t.Helper()
	path := filepath.Join(rig.TempDir(t), "os.img")
	mbr := make([]byte, sectorBytes)
	copy(mbr[510:], "\x55\xaa")
	offsets := []int64{FirstOffset}
	for i, p := range partitions {
		entry := mbr[446+16*i:]
		entry[4] = 0x83 // Linux
		binary.LittleEndian.PutUint32(entry[8:], uint32(offsets[i]/sectorBytes))
		binary.LittleEndian.PutUint32(entry[12:], uint32(p.Bytes/sectorBytes))
		offsets = append(offsets, offsets[i]+p.Bytes)
	}
	rig.Check(t, os.WriteFile(path, mbr, 0o600))
	rig.Check(t, os.Truncate(path, offsets[len(partitions)]))
	for i, p := range partitions {
		Run(t, rig.Program(t, "mke2fs"), "-qF", "-t", "ext4", "-d", p.Dir,
			"-E", fmt.Sprint("nodiscard,offset=", offsets[i]), path, fmt.Sprint(p.Bytes>>10, "k"))
	}
	return path
}

// Write makes a file under root, with the directories above it.
func Write(t rig.T, root, name, text string) {
	t.Helper()
	path := filepath.Join(root, name)
	rig.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	rig.Check(t, os.WriteFile(path, []byte(text), 0o644))
}

// Link makes a symbolic link under root, with the directories above it.
func Link(t rig.T, root, name, target string) {
	t.Helper()
	path := filepath.Join(root, name)
	rig.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	rig.Check(t, os.Symlink(target, path))
}

// Run is Output for a program and its arguments.
func Run(t rig.T, program string, args ...string) string {
	t.Helper()
	return Output(t, exec.Command(program, args...))
}

// Output returns all that a command prints, and fails the test if it fails.
// Unlike rig.Run it has no time limit, since a first build takes minutes.
func Output(t rig.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}
