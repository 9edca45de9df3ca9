package admin

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"io/fs"
	"net/http"
	"path"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/admin/console"
)

// serveConsole hands out the console's files, which hold no secret. It does not
// use http.FileServer, whose table of media types would stay in memory for good.
func serveConsole(c *call) error {
	name := cmp.Or(strings.TrimPrefix(c.r.URL.Path, "/"), "index.html")
	data, err := fs.ReadFile(console.Files, name)
	if err != nil {
		return failf(notFound, "nothing is at %.100q; the console is at /", c.r.URL.Path)
	}
	h := c.w.Header()
	if c.r.Method != http.MethodGet && c.r.Method != http.MethodHead {
		h.Set("Allow", http.MethodGet)
		return failf(methodNotAllowed, "the console's files take GET")
	}
	tag := fmt.Sprintf(`"%08x"`, crc32.ChecksumIEEE(data))
	h.Set("Content-Type", mediaType(name))
	h.Set("Cache-Control", "no-cache")
	h.Set("ETag", tag)
	if c.r.Header.Get("If-None-Match") == tag {
		c.w.WriteHeader(http.StatusNotModified)
		return nil
	}
	_, _ = c.w.Write(data) // It fails only if the client has gone.
	return nil
}

func mediaType(name string) string {
	switch path.Ext(name) {
	case ".html":
		return "text/html; charset=utf-8"
	case ".css":
		return "text/css; charset=utf-8"
	case ".js":
		return "text/javascript; charset=utf-8"
	case ".svg":
		return "image/svg+xml"
	default:
		return "application/octet-stream"
	}
}
