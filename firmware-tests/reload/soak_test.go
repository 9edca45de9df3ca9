package reload

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

func (s *site) descriptors() int {
	s.t.Helper()
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.Pid()))
	rig.Check(s.t, err)
	return len(entries)
}

// goroutines ends the gateway, and counts the goroutines in Go's parting dump.
func (s *site) goroutines() int {
	before := len(s.Log())
	s.Signal(syscall.SIGQUIT)
	s.Wait()
	return strings.Count(s.Log()[before:], "\ngoroutine ")
}

func TestTwoHundredReloadsUnderLoad(t *testing.T) {
	s := newSite(t)
	if _, err := os.Stat("/proc/self/fd"); err != nil {
		rig.Unavailable(t, "descriptors are counted in /proc")
	}
	cloud, device, spare := rig.StartMosquitto(t, ""), rig.NewSerialDevice(t), rig.NewSerialDevice(t)
	guarded, extra, busy, nowhere := rig.FreeAddr(t), rig.FreeAddr(t), rig.FreeAddr(t), rig.FreeAddr(t)
	squatter, err := net.Listen("tcp", busy)
	rig.Check(t, err)
	defer squatter.Close()
	cert := rig.NewCA(t).Issue("server")
	s.addUsers("passwords", "ann")
	steady := listener(guarded, `password_file = "passwords"`) + bridge("cloud", cloud.Addr) + serial("meter", device)
	good := []string{
		"",
		listener(extra, "allow_anonymous = true"),
		listener(extra, fmt.Sprintf("cert_file = %q\nkey_file = %q", cert.CertFile, cert.KeyFile), `protocol = "websocket"`),
		strings.Replace(bridge("second", nowhere), "up/#", "other/#", 1) + serial("spare", spare),
		"[sessions]\nmax_inflight = 5\n[[topic]]\nfilter = \"debug/#\"\nttl = \"1h\"\n",
	}
	bad := []func(){
		func() { s.write("limpet.toml", "") },
		func() { s.write("limpet.toml", steady[:len(steady)-3]) },
		func() { s.configure(steady + "[sessions]\nmax_inflihgt = 1") },
		func() { s.configure(steady + listener(extra) + listener(busy) + serial("spare", spare)) },
	}
	reload := func(save func(), match func(result) bool) {
		s.after(func() { save(); s.Signal(syscall.SIGHUP) }, match)
	}
	reloadGood := func(n int, more string) {
		save := func() { s.configure(fmt.Sprintf("%s%s[limits]\nmax_sessions = %d", steady, more, 1000+n)) }
		reload(save, changed(fmt.Sprint("-> ", 1000+n)))
	}

	s.configure(steady)
	s.start()
	reloadGood(0, "")
	goroutines := s.goroutines()

	s.start()
	far, near, publisher := s.connect(cloud.Addr, "", ""), rig.Connect(t, s.Addr, rig.ClientOptions{ID: "near", Persistent: true}), s.connect(guarded, "ann", "ann")
	far.Subscribe("up/#", 1)
	near.Subscribe("up/#", 1)
	load, readings := publisher.Count("up/n", time.Millisecond), device.Count(5*time.Millisecond)
	firstReading := rig.Number(far.Await("up/meter", 2)[1].Payload)
	descriptors := s.descriptors()
	for n := 1; n <= 100; n++ {
		reload(bad[n%len(bad)], refused)
		reloadGood(n, good[n%len(good)])
	}
	load.Advance(10)
	last := load.Stop()
	near.AwaitNumbers("up/n", 1, last)
	far.AwaitNumbers("up/n", 1, last)
	far.AwaitNumbers("up/meter", firstReading, readings.Stop())
	if got := len(near.Messages("up/n")); got != last || !publisher.Connected() || !near.Connected() {
		t.Errorf("%d messages arrived of %d; connected: %v, %v", got, last, publisher.Connected(), near.Connected())
	}

	// A leak would be dozens. A few come and go with the store's files and Go's own workers.
	const slack = 8
	rig.Eventually(t, "the descriptors to be released", func() bool { return s.descriptors() <= descriptors+slack })
	if got := s.goroutines(); goroutines == 0 || got > goroutines+slack {
		t.Errorf("%d goroutines after one reload, %d after 200", goroutines, got)
	}
}
