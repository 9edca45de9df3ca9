package serialio

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/printable"
	"github.com/limpet-mqtt/limpet/serialio/internal/tty"
)

// PortInfo describes a serial port of this machine.
type PortInfo struct {
	Device string `json:"device"`
	// StableName is the best value for the port setting.
	StableName string   `json:"stable_name"`
	Links      []string `json:"links,omitempty"`
	// USB is the value for the usb setting.
	USB         string `json:"usb,omitempty"`
	Description string `json:"description,omitempty"`
	Driver      string `json:"driver,omitempty"`
}

// ListPorts describes the machine's serial ports without opening any.
func ListPorts() []PortInfo { return describePorts(tty.Host.List()) }

func describePorts(ports []tty.Port) []PortInfo {
	infos := make([]PortInfo, len(ports))
	for i, p := range ports {
		info := PortInfo{Device: p.Path, StableName: p.Path, Links: p.Links, Description: shown(p.Description), Driver: p.Driver}
		if a := p.Adapter; a.Vendor != "" {
			info.USB = shown(strings.TrimSuffix(a.Vendor+":"+a.Product+":"+a.Serial, ":"))
		}
		// Twins share one by-id link, which goes to the one plugged in last.
		hasTwin := slices.ContainsFunc(ports, func(other tty.Port) bool { return other.Path != p.Path && other.Adapter.Alike(p.Adapter) })
		if i := slices.IndexFunc(p.Links, func(link string) bool { return !hasTwin || !strings.Contains(link, "/by-id/") }); i >= 0 {
			info.StableName = p.Links[i]
		}
		infos[i] = info
	}
	return infos
}

// stableName returns a name for path that survives a replug, if path itself may not.
func stableName(path string) string {
	if selector, _ := tty.ByPath(path); selector.DependsOnPlugOrder() {
		for _, info := range ListPorts() {
			if info.Device == path {
				return info.StableName
			}
		}
	}
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute
	}
	return path
}

func shown(text string) string { return printable.Prefix(text, sampleBytes) }
