package rig

import (
	"context"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
)

// Metric reads one series, such as "limpet_retained_bytes", through the admin socket.
func (g *Gateway) Metric(series string) float64 {
	g.t.Helper()
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(g.DataDir, "admin.sock"))
	}
	client := http.Client{Timeout: Patience, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	response, err := client.Get("http://localhost/metrics")
	Check(g.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Check(g.t, err)
	_, rest, found := strings.Cut(string(text), "\n"+series+" ")
	if !found {
		g.t.Fatalf("there is no metric %s", series)
	}
	number, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(number, 64)
	Check(g.t, err)
	return value
}
