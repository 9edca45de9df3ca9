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

var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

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
	h.Set("Content-Type", cmp.Or(mediaTypes[path.Ext(name)], "application/octet-stream"))
	h.Set("Cache-Control", "no-cache")
	h.Set("ETag", tag)
	if c.r.Header.Get("If-None-Match") == tag {
		c.w.WriteHeader(http.StatusNotModified)
		return nil
	}
	_, _ = c.w.Write(data) // It fails only if the client has gone.
	return nil
}
