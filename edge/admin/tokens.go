package admin

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/auth"
	"github.com/limpet-mqtt/limpet/wal/atomicfile"
)

// role is what a token allows.
type role uint8

const (
	nobody role = iota
	reader
	admin
)

func (r role) String() string { return [...]string{"nobody", "read-only", "admin"}[r] }

// tokens is indexed by role.
type tokens [admin + 1]string

// loadToken returns the token in the data directory, having made it if there is
// none. If the disk refuses that, it lasts for this run only.
func (s *Server) loadToken(r role) string {
	path := filepath.Join(s.dataDir, r.String()+".token")
	text, err := os.ReadFile(path)
	token := strings.TrimSpace(string(text))
	if err == nil && auth.CheckToken(token) == nil {
		return token
	}
	if err == nil {
		s.log.Warn("replacing a token that is too short or damaged", "file", path)
	}
	if token = rand.Text(); err == nil || errors.Is(err, fs.ErrNotExist) {
		err = atomicfile.Replace(path, []byte(token+"\n"))
	}
	if err != nil {
		s.log.Warn("cannot keep a token on disk, so it lasts until the next reload; 'limpet login' prints it", "cause", err)
	}
	return token
}
