package configs

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
)

func defaultNodeID() string {
	host, _ := os.Hostname() // nodeID has a name for none
	return nodeID(host, os.DirFS("/"))
}

// nodeID tells apart gateways that were cloned from one image, and so share a
// host name. The suffix is a hash, as a machine id is not for showing.
func nodeID(host string, root fs.FS) string {
	host, _, _ = strings.Cut(strings.ToLower(host), ".")
	host = cmp.Or(strings.Trim(host, "()"), "limpet")
	id := hardwareID(root)
	if id == "" {
		return host
	}
	sum := sha256.Sum256([]byte("limpet node " + id))
	return fmt.Sprintf("%s-%x", host, sum[:4])
}

// hardwareID takes the machine id last, because a cloned image may carry one.
func hardwareID(root fs.FS) string {
	if serial := readID(root, "sys/firmware/devicetree/base/serial-number"); serial != "" {
		return serial
	}
	if mac := permanentMAC(root); mac != "" {
		return mac
	}
	return readID(root, "etc/machine-id")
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
