package storage

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

const (
	meterTopic  = "site/meter"
	alarmsTopic = "$SYS/limpet/alarms"
)

func isCheckpoint(name string) bool { return strings.HasPrefix(name, "checkpoint-") }
func isCompacted(name string) bool  { return strings.HasPrefix(name, "packed-") }

// site is a gateway with a historian: a persistent session that is subscribed
// to site/# and offline, so that whatever is published there must be stored.
type site struct {
	*rig.Gateway
	t         *testing.T
	disk      *rig.Disk
	adminAddr string
}

func newSite(t *testing.T, config string) *site {
	t.Helper()
	s := &site{Gateway: rig.NewGateway(t), t: t}
	s.open(config)
	return s
}

// newDisk returns ext4, unless LIMPET_FILE_SYSTEM names another kind.
func newDisk(t *testing.T) *rig.Disk {
	t.Helper()
	if kind := os.Getenv("LIMPET_FILE_SYSTEM"); kind != "" {
		return rig.NewDiskOfKind(t, kind, 320<<20) // XFS takes no less.
	}
	return rig.NewDisk(t, 128<<20)
}

func newSiteOnDisk(t *testing.T, config string) *site {
	t.Helper()
	disk := newDisk(t)
	s := &site{Gateway: disk.NewGateway(), t: t, disk: disk}
	s.open(config)
	return s
}

func (s *site) open(config string) {
	s.t.Helper()
	s.adminAddr = rig.FreeAddr(s.t)
	s.Configure(fmt.Sprintf("%s\n[admin]\naddress = %q\n", config, s.adminAddr))
	s.Start()
	s.subscribeAndLeave("historian", "site/#")
}

func (s *site) connect() *rig.Client {
	s.t.Helper()
	return rig.Connect(s.t, s.Addr, rig.ClientOptions{})
}

func (s *site) watch(filter string) *rig.Client {
	s.t.Helper()
	c := s.connect()
	c.Subscribe(filter, 0)
	return c
}

func (s *site) connectAs(id string) *rig.Client {
	s.t.Helper()
	return rig.Connect(s.t, s.Addr, rig.ClientOptions{ID: id, Persistent: true})
}

func (s *site) subscribeAndLeave(id, filter string) {
	s.t.Helper()
	c := s.connectAs(id)
	c.Subscribe(filter, 1)
	c.Close()
}

func (s *site) resume(id string) *rig.Client {
	s.t.Helper()
	c := s.connectAs(id)
	if !c.SessionPresent {
		s.t.Fatalf("the session of %s is gone", id)
	}
	return c
}

// reboot cuts the power, and starts the gateway again.
func (s *site) reboot() {
	s.t.Helper()
	s.disk.CutPower(s.Process)
	s.Start()
}

// publishReadings publishes first to last on meterTopic, as fast as they are acknowledged.
func (s *site) publishReadings(first, last int) {
	s.t.Helper()
	w, err := dial(s.Addr, "", false)
	rig.Check(s.t, err)
	defer w.hangUp()
	rig.Check(s.t, w.publishMany(last-first+1, func(i int) *packets.Publish {
		return &packets.Publish{Topic: meterTopic, Payload: []byte(reading(first + i))}
	}))
}

// offer publishes reading n, and reports whether it was accepted.
func (s *site) offer(c *rig.Client, n int) bool {
	s.t.Helper()
	err := c.TrySend(rig.Message{Topic: meterTopic, Payload: reading(n), QoS: 1})
	if !errors.As(err, new(rig.Refusal)) {
		rig.Check(s.t, err)
	}
	return err == nil
}

// backlog returns the numbers that wait for a session on meterTopic.
func (s *site) backlog(id string) []int {
	s.t.Helper()
	c := s.resume(id)
	defer c.Close()
	end := time.Now().String()
	c.Publish("site/end", end)
	c.AwaitPayload("site/end", func(payload string) bool { return payload == end })
	return s.numbersOf(c)
}

// backlogThrough is backlog for a queue at its limit, where one more message to
// mark the end would push out another.
func (s *site) backlogThrough(id string, last int) []int {
	s.t.Helper()
	c := s.resume(id)
	defer c.Close()
	c.AwaitPayload(meterTopic, func(payload string) bool { return payload == reading(last) })
	return s.numbersOf(c)
}

func (s *site) numbersOf(c *rig.Client) (numbers []int) {
	s.t.Helper()
	for _, payload := range c.Payloads(meterTopic) {
		if numbers = append(numbers, rig.Number(payload)); payload != reading(rig.Number(payload)) {
			s.t.Fatalf("a damaged payload was delivered: %q", payload)
		}
	}
	return numbers
}

func (s *site) awaitAlarm(word string) {
	s.t.Helper()
	s.watch(alarmsTopic).AwaitPayload(alarmsTopic, func(payload string) bool { return strings.Contains(payload, word) })
}

func (s *site) awaitHealth(healthy bool) {
	s.t.Helper()
	rig.Eventually(s.t, fmt.Sprint("/healthz to say ", healthy), func() bool {
		response, err := http.Get("http://" + s.adminAddr + "/healthz")
		rig.Check(s.t, err)
		defer response.Body.Close()
		return (response.StatusCode == http.StatusOK) == healthy
	})
}

// written returns the bytes that reach the device during work.
func (s *site) written(work func()) int64 {
	s.t.Helper()
	before := s.disk.Written()
	work()
	return s.disk.Written() - before
}
