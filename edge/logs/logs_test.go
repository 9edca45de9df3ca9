package logs

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestRepeatedLinesAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		bare := func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey || a.Key == slog.LevelKey {
				return slog.Attr{}
			}
			return a
		}
		log := Throttle(slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: bare})), 2, time.Minute)
		for i := range 3 {
			log.With("i", i).Warn("a")
			log.Debug("d")
		}
		time.Sleep(time.Minute - 1)
		log.Warn("a")
		log.Info("b")
		time.Sleep(time.Nanosecond)
		log.Warn("a")
		time.Sleep(time.Hour)
		log.Warn("a")
		want := "msg=a i=0\nmsg=d\nmsg=a i=1\nmsg=d\nmsg=d\nmsg=b\nmsg=a similar_suppressed=2\nmsg=a\n"
		if out.String() != want {
			t.Errorf("got\n%swant\n%s", &out, want)
		}
	})
}
