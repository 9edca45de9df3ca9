package admin

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

func TestALoginEndsAfterSevenDays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, c := &Server{logouts: new(logouts)}, &call{r: httptest.NewRequest(http.MethodGet, "/", nil), access: new(access)}
		c.access.tokens[admin], c.access.tokens[reader] = "the admin's token", "the reader's token"
		login := cookie{admin, time.Now().Add(loginLifetime).Unix(), "key"}
		c.r.AddCookie(&http.Cookie{Name: cookieName(c.r), Value: login.signed(c.access)})
		c.r.Header.Set(keyHeader, login.nonce)

		time.Sleep(7*24*time.Hour - time.Minute)
		if s.cookieOf(c).role != admin {
			t.Error("the login has ended early")
		}
		time.Sleep(2 * time.Minute)
		if s.cookieOf(c).role != nobody {
			t.Error("the login has not ended")
		}
	})
}
