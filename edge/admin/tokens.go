package admin

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// tokenLengthMin keeps a token from being guessed.
const tokenLengthMin = 16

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

// CheckToken says why a token of the operator's own choosing will not do.
func CheckToken(token string) error {
	if len(token) < tokenLengthMin || len(token) > 512 || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("a token is one line of 16 to 512 ASCII characters without spaces; make one with 'openssl rand -hex 16'")
	}
	return nil
}

// loadToken returns the token in the data directory, having made it if there is
// none. If the disk refuses that, it lasts for this run only.
func (s *Server) loadToken(r role) string {
	path := filepath.Join(s.dataDir, r.String()+".token")
	text, err := os.ReadFile(path)
	token := strings.TrimSpace(string(text))
	if err == nil && CheckToken(token) == nil {
		return token
	}
	if err == nil {
		s.log.Warn("replacing a token that is too short or damaged", "file", path)
	}
	if token = rand.Text(); err == nil || errors.Is(err, fs.ErrNotExist) {
		err = writeSecret(path, token+"\n")
	}
	if err != nil {
		s.log.Warn("cannot keep a token on disk, so it lasts until the next reload; 'limpet login' prints it", "cause", err)
	}
	return token
}

// writeSecret makes a file for its owner only, whole or not at all.
func writeSecret(path, text string) error {
	draft := path + ".tmp"
	_ = os.Remove(draft) // An old one could have another mode.
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, ownerOnly)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
