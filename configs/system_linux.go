package configs

import "golang.org/x/sys/unix"

// isSizedLikeTmpfs recognises the upper layer of an overlay, whose figures show
// through: tmpfs gets half of the memory, and reserves nothing for root.
func isSizedLikeTmpfs(path string) bool {
	var disk unix.Statfs_t
	var machine unix.Sysinfo_t
	if unix.Statfs(path, &disk) != nil || unix.Sysinfo(&machine) != nil {
		return false
	}
	share := float64(disk.Blocks) * float64(disk.Bsize) / (float64(machine.Totalram) * float64(machine.Unit))
	// The memory grows a little after the mount, when the initramfs is freed.
	return disk.Bfree == disk.Bavail && share > 0.47 && share < 0.501
}
