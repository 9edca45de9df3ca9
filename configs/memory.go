package configs

import (
	"fmt"
	"io/fs"
	"math"
	"path"
	"strconv"
	"strings"

	"github.com/limpet-mqtt/limpet/edge"
)

// measureMemory finds what max_memory = "auto" stands for on this machine.
func (l *loader) measureMemory() {
	c := l.config
	c.CgroupLimit = cgroupLimit(l.files)
	c.autoMemory = max(mib, min(edge.AutoMemoryMax, totalMemory(l.files)/4, c.CgroupLimit/2))
}

// limits returns the [limits] table with "auto" worked out.
func (c *Config) limits() edge.Limits {
	limits := c.Limits
	if limits.MaxMemory == edge.Auto {
		limits.MaxMemory = c.autoMemory
	}
	return limits
}

// totalMemory returns the board's memory, or math.MaxInt64.
func totalMemory(root fs.FS) int64 {
	text, _ := fs.ReadFile(root, "proc/meminfo") // absent on other systems
	var total int64
	if _, err := fmt.Sscanf(string(text), "MemTotal: %d kB", &total); err != nil {
		return math.MaxInt64
	}
	return total * kib
}

// cgroupLimit returns the lowest memory limit of this process's control group
// and those above it, or math.MaxInt64.
func cgroupLimit(root fs.FS) int64 {
	lowest := int64(math.MaxInt64)
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		var mount string
		var files []string
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(line, ":")
		switch controllers {
		case "":
			mount, files = "sys/fs/cgroup", []string{"memory.max", "memory.high"}
		case "memory":
			mount, files = "sys/fs/cgroup/memory", []string{"memory.limit_in_bytes"}
		}
		for group = path.Clean("/" + group); ; group = path.Dir(group) {
			for _, file := range files {
				text, _ := fs.ReadFile(root, path.Join(mount, group, file))
				if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
					lowest = min(lowest, limit)
				}
			}
			if group == "/" {
				break
			}
		}
	}
	return lowest
}
