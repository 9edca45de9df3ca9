package configs

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/textfile"
	"github.com/limpet-mqtt/limpet/wal/atomicfile"
)

// nodeIDName is the file in the data directory that keeps the suffix of a board
// that has no number of its own.
const nodeIDName = "node-id"

// givenNodeID returns what the file node_id beside the config holds, by which
// gateways that share a config get their names.
func (l *loader) givenNodeID() string {
	if l.config.Path == "" {
		return ""
	}
	text, _ := l.config.Inputs.readText(l.files, filepath.Join(filepath.Dir(l.config.Path), "node_id")) // Usually there is none.
	return strings.TrimSpace(string(text))
}

// defaultNodeID tells apart gateways that were cloned from one image, and so
// share a host name. It also returns the suffix, if that has yet to be kept.
func defaultNodeID(root fs.FS, dataDir string) (id, unkept string) {
	kept := readID(root, textfile.Name(filepath.Join(dataDir, nodeIDName)))
	suffix := cmp.Or(suffixOf(hardwareID(root)), kept)
	if suffix != "" {
		return hostName() + "-" + suffix, ""
	}
	// A read-only root may get a new machine id at each boot, so that is kept too.
	seed := readID(root, "etc/machine-id")
	if _, err := fs.Stat(root, textfile.Name(filepath.Join(dataDir, "format"))); err == nil && seed == "" {
		return hostName(), "" // It has run under this name.
	}
	suffix = suffixOf(cmp.Or(seed, rand.Text()))
	return hostName() + "-" + suffix, suffix
}

// KeepNodeID makes the node id last, if it was made for this load. Call it before
// the store is opened, which marks the gateway as one that has run.
func (c *Config) KeepNodeID() error {
	if c.unkeptSuffix == "" {
		return nil
	}
	if err := atomicfile.MakeDir(c.Storage.Dir); err != nil {
		return err
	}
	return replaceIfChanged(filepath.Join(c.Storage.Dir, nodeIDName), []byte(c.unkeptSuffix+"\n"))
}

func hostName() string {
	host, _ := os.Hostname() // there is a name for none
	host, _, _ = strings.Cut(strings.ToLower(host), ".")
	return cmp.Or(strings.Trim(host, "()"), "limpet")
}

// suffixOf hashes an id, as a machine id is not for showing.
func suffixOf(id string) string {
	if id == "" {
		return ""
	}
	sum := sha256.Sum256([]byte("limpet node " + id))
	return hex.EncodeToString(sum[:4])
}

func hardwareID(root fs.FS) string {
	return cmp.Or(readID(root, "sys/firmware/devicetree/base/serial-number"), permanentMAC(root))
}

// permanentMAC returns the lowest factory address among the built-in network
// devices. Names depend on the order of probing, and what is on USB comes and goes.
func permanentMAC(root fs.FS) string {
	const devices = "sys/class/net"
	entries, _ := fs.ReadDir(root, devices) // absent on other systems
	lowest := ""
	for _, entry := range entries {
		dir := path.Join(devices, entry.Name())
		place, _ := fs.ReadLink(root, dir)
		if strings.Contains(place, "/virtual/") || strings.Contains(place, "/usb") {
			continue
		}
		origin, _ := fs.ReadFile(root, path.Join(dir, "addr_assign_type"))
		mac := readID(root, path.Join(dir, "address"))
		if string(origin) == "0\n" && mac != "" && (lowest == "" || mac < lowest) {
			lowest = mac
		}
	}
	return lowest
}

// readID returns "" for an id that is missing or all zeros.
func readID(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name)
	id := strings.Trim(string(data), "\x00 \n")
	if strings.Trim(id, "0:") == "" {
		return ""
	}
	return id
}
