package gateway

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/configs"
)

func TestLevelAndFormatChangeForLoggersAlreadyHandedOut(t *testing.T) {
	var out bytes.Buffer
	l := newLogging(&out)
	log := l.logger().With("port", "a\nb")
	log.Debug("hidden")
	log.Info("first")
	l.configure(configs.Log{Level: "debug", Format: "json"})
	log.Debug("second")
	l.close()

	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	if len(lines) != 2 || !strings.HasSuffix(lines[0], `msg=first port="a\nb"`) || !strings.HasSuffix(lines[1], `"msg":"second","port":"a\nb"}`) {
		t.Errorf("got:\n%s", &out)
	}
}

func TestAStuckOutputDropsLinesAndSaysSo(t *testing.T) {
	reader, writer := io.Pipe()
	l := newLogging(writer)
	log := l.logger()
	for range 2000 {
		log.Info(strings.Repeat("x", 1000))
	}
	l.mu.Lock()
	drained := l.drained // Taken while the output is stuck: afterwards it is nil.
	l.mu.Unlock()
	go func() {
		<-drained
		writer.CloseWithError(nil)
	}()
	out, err := io.ReadAll(reader)
	if err != nil || len(out) > 3*maxPendingLog || !bytes.Contains(out, []byte("lines_dropped=")) {
		t.Errorf("got %d bytes, ending in %q (%v)", len(out), out[max(len(out)-100, 0):], err)
	}
}
