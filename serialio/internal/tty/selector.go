package tty

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// Selector says which device is wanted: by a path or glob, or by a USB id.
type Selector struct {
	path                    string
	vendor, product, serial string
}

// ByPath selects a device by its path, a link to it, or a glob.
func ByPath(path string) (Selector, error) {
	if _, err := filepath.Match(path, ""); err != nil {
		return Selector{}, fmt.Errorf(`%q is not a valid glob; put \ before a literal [`, path)
	}
	return Selector{path: path}, nil
}

// ByUSB selects a device by "vendor:product" or "vendor:product:serial".
func ByUSB(id string) (Selector, error) {
	vendor, rest, _ := strings.Cut(strings.TrimSpace(id), ":")
	product, serial, _ := strings.Cut(rest, ":")
	s := Selector{vendor: usbNumber(vendor), product: usbNumber(product), serial: serial}
	if s.vendor == "" || s.product == "" {
		return s, fmt.Errorf(`%q is not a USB id such as "2341:0043" or "2341:0043:SERIAL"; %s`, id, listHint)
	}
	return s, nil
}

func usbNumber(text string) string {
	text = strings.TrimPrefix(strings.ToLower(text), "0x")
	if len(text) != 4 || strings.Trim(text, "0123456789abcdef") != "" {
		return ""
	}
	return text
}

func (s Selector) String() string {
	if s.path != "" {
		return s.path
	}
	return strings.TrimSuffix("usb "+s.vendor+":"+s.product+":"+s.serial, ":")
}

// precision is how surely a selector means one device.
type precision uint8

const (
	loose   precision = iota // a glob or a USB model
	byOrder                  // a name such as ttyUSB0
	exact
)

func (s Selector) precision() precision {
	isAdapter, _ := filepath.Match(adapterNames, filepath.Base(s.path))
	isModem, _ := filepath.Match(modemNames, filepath.Base(s.path))
	switch {
	case s.path == "" && s.serial == "", strings.ContainsAny(s.path, "*?["):
		return loose
	case (isAdapter || isModem) && filepath.Base(filepath.Dir(s.path)) == "dev":
		return byOrder
	}
	return exact
}

// DependsOnPlugOrder reports whether the selector can mean another device after a restart.
func (s Selector) DependsOnPlugOrder() bool { return s.precision() == byOrder }

// matches returns the paths of the devices that fit, each once and free of links.
func (s Selector) matches(usb []Port) (paths []string) {
	if s.path == "" {
		for _, p := range usb {
			if a := p.Adapter; s.vendor != "" && a.Vendor == s.vendor && a.Product == s.product && (s.serial == "" || a.Serial == s.serial) {
				paths = append(paths, p.Path)
			}
		}
		return paths
	}
	names := []string{s.path}
	if s.precision() == loose {
		names, _ = filepath.Glob(s.path) // ByPath has checked it.
	}
	for _, name := range names {
		if path, err := filepath.EvalSymlinks(name); err == nil && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}
