package serialio

import (
	"fmt"
	"testing"

	"github.com/limpet-mqtt/limpet/serialio/internal/tty"
)

func TestTwinsAreNamedByTheirSockets(t *testing.T) {
	twin := func(socket string) tty.Adapter { return tty.Adapter{Vendor: "1a86", Product: "7523", Socket: socket} }
	infos := describePorts([]tty.Port{
		{Path: "/dev/ttyAMA0"},
		{Path: "/dev/ttyUSB0", Links: []string{"/by-id/twin", "/by-path/1"}, Adapter: twin("1")},
		{Path: "/dev/ttyUSB1", Links: []string{"/by-path/2"}, Adapter: twin("2")},
		{
			Path: "/dev/ttyUSB2", Links: []string{"/by-id/A1", "/by-path/3"}, Description: "\x1b[2J",
			Adapter: tty.Adapter{Vendor: "0403", Product: "6001", Serial: "A1"},
		},
	})
	for i, want := range []string{"/dev/ttyAMA0  ", "/by-path/1 1a86:7523 ", "/by-path/2 1a86:7523 ", `/by-id/A1 0403:6001:A1 \x1b[2J`} {
		if got := fmt.Sprintf("%s %s %s", infos[i].StableName, infos[i].USB, infos[i].Description); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
