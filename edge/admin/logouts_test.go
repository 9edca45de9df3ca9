package admin

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

func TestALogoutOutlivesARestartAndAFullList(t *testing.T) {
	path := filepath.Join(t.TempDir(), logoutsName)
	numbered := func(n int) cookie { return cookie{role: reader, expiry: int64(1000 + n), nonce: strconv.Itoa(n)} }
	l := loadLogouts(path)
	l.byRole[reader].Expiries = map[string]int64{}
	for n := range logoutsMax {
		l.byRole[reader].Expiries[numbered(n).nonce] = numbered(n).expiry
	}
	if err := l.add(numbered(logoutsMax)); err != nil {
		t.Fatal(err)
	}
	l = loadLogouts(path)
	for n := range logoutsMax + 1 {
		if !l.has(numbered(n)) {
			t.Fatalf("cookie %d works again", n)
		}
	}
	if l.has(numbered(logoutsMax+1)) || l.has(cookie{role: admin, expiry: 1000, nonce: "0"}) || len(l.byRole[reader].Expiries) > logoutsMax {
		t.Errorf("other cookies were ended, or the list grew: %d entries", len(l.byRole[reader].Expiries))
	}

	if err := os.WriteFile(path, []byte("\x00"), 0o600); err != nil {
		t.Fatal(err)
	}
	l = loadLogouts(path)
	fresh := time.Now().Add(loginLifetime).Unix()
	if !l.has(cookie{role: admin, expiry: fresh - 3600}) || l.has(cookie{role: admin, expiry: fresh}) {
		t.Error("a damaged list must end the earlier logins, and only those")
	}
}
