package transport

import (
	"errors"
	"net"
	"testing"
	"time"
)

func TestWhichHandshakeGivesWay(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		handshake handshake
		givesWay  bool
	}{
		"waiting for a processor": {handshake{heard: true, waited: time.Minute}, false},
		"just connected":          {handshake{waitingSince: now.Add(-silentAfter / 2)}, false},
		"silent":                  {handshake{waitingSince: now.Add(-2 * silentAfter)}, true},
		"on a slow link":          {handshake{waitingSince: now.Add(-slowAfter / 2), heard: true}, false},
		"stopped":                 {handshake{waitingSince: now.Add(-2 * slowAfter), heard: true}, true},
		"dripping":                {handshake{waitingSince: now, waited: 2 * slowAfter, heard: true}, true},
	} {
		all := newHandshakes()
		c.handshake.Conn, _ = net.Pipe()
		all.pending[&c.handshake] = struct{}{}
		if got := all.crowdOut(now); got != c.givesWay {
			t.Errorf("%s: gives way: %v", name, got)
		}
	}
}

func TestANewcomerTakesTheStalledHandshakesPlace(t *testing.T) {
	all := newHandshakes()
	ours, theirs := net.Pipe()
	defer theirs.Close()
	stalling := all.begin(t.Context(), ours)
	for range maxHandshakes - 1 {
		all.begin(t.Context(), nil)
	}
	result := make(chan error)
	go func() {
		err := stalling.run(newStream(ours, &service{Listener: Listener{WebSocket: true}}))
		all.end(stalling)
		result <- err
	}()
	go func() { _, _ = theirs.Write([]byte("GET / HT")) }()

	all.begin(t.Context(), nil)
	if err := <-result; !errors.Is(err, errCrowdedOut) || len(all.pending) != maxHandshakes {
		t.Errorf("the stalled handshake ended with %v, and %d are under way", err, len(all.pending))
	}
}
