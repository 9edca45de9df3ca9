package tty

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// System is the directory that holds dev and sys. Nothing here opens a device.
type System string

// Host is the running machine.
const Host System = "/"

// Port is a serial port that the kernel knows.
type Port struct {
	Path   string
	Driver string
	// Links are its other names, the most stable first.
	Links []string
	// Adapter is zero unless the port is on USB.
	Adapter     Adapter
	Description string
}

// Adapter tells one USB serial port from another across replugs.
type Adapter struct {
	Vendor, Product, Serial string
	// Channel is the port's number on an adapter that has several.
	Channel string
	// Socket is where it is plugged in.
	Socket string
}

// Alike reports whether only the socket can tell two adapters apart.
func (a Adapter) Alike(b Adapter) bool {
	a.Socket = b.Socket
	return a == b && a.Vendor != ""
}

// List returns the machine's ports, in the order of their names.
func (s System) List() []Port {
	ports := s.ports("*")
	for _, pattern := range []string{"dev/serial/by-id/*", "dev/serial[0-9]", "dev/serial/by-path/*"} {
		for _, link := range s.glob(pattern) {
			target, _ := filepath.EvalSymlinks(link) // A dangling link matches no port.
			if i := slices.IndexFunc(ports, func(p Port) bool { return p.Path == target }); i >= 0 {
				ports[i].Links = append(ports[i].Links, link)
			}
		}
	}
	slices.SortFunc(ports, func(a, b Port) int {
		const digits = "0123456789"
		return cmp.Or(cmp.Compare(strings.TrimRight(a.Path, digits), strings.TrimRight(b.Path, digits)),
			cmp.Compare(len(a.Path), len(b.Path)), cmp.Compare(a.Path, b.Path))
	})
	return ports
}

// These match the names that the kernel gives out in the order of plugging in.
const (
	adapterNames = "tty*USB[0-9]*"
	modemNames   = "ttyACM[0-9]*"
)

func (s System) usbPorts() []Port {
	return slices.DeleteFunc(append(s.ports(adapterNames), s.ports(modemNames)...), func(p Port) bool { return p.Adapter == Adapter{} })
}

func (s System) ports(names string) (ports []Port) {
	for _, dir := range s.glob("sys/class/tty/" + names) {
		// Consoles have no device, and a UART that is only reserved has type 0.
		device, err := filepath.EvalSymlinks(filepath.Join(dir, "device"))
		if err != nil || attribute(dir, "type") == "0" {
			continue
		}
		p := Port{Path: filepath.Join(string(s), "dev", filepath.Base(dir)), Driver: driverOf(device)}
		p.Adapter, p.Description = s.adapterAbove(device)
		ports = append(ports, p)
	}
	return ports
}

// driverOf looks past the generic devices that Linux 6.5 puts above each UART.
func driverOf(device string) string {
	for {
		link, err := os.Readlink(filepath.Join(device, "driver"))
		if err != nil {
			return ""
		}
		if name := filepath.Base(link); name != "port" && name != "ctrl" {
			return name
		}
		device = filepath.Dir(device)
	}
}

// adapterAbove climbs from a port to the USB device that it is part of.
func (s System) adapterAbove(dir string) (a Adapter, description string) {
	for top := filepath.Join(string(s), "sys"); len(dir) > len(top); dir = filepath.Dir(dir) {
		a.Channel += attribute(dir, "port_number") + attribute(dir, "bInterfaceNumber")
		if a.Vendor = attribute(dir, "idVendor"); a.Vendor != "" {
			a.Product, a.Serial, a.Socket = attribute(dir, "idProduct"), attribute(dir, "serial"), filepath.Base(dir)
			return a, strings.TrimSpace(attribute(dir, "manufacturer") + " " + attribute(dir, "product"))
		}
	}
	return Adapter{}, ""
}

func attribute(dir, name string) string {
	text, _ := os.ReadFile(filepath.Join(dir, name)) // A missing attribute is an empty one.
	return strings.TrimSpace(string(text))
}

func (s System) glob(pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(string(s), pattern)) // The patterns are constants.
	return paths
}
