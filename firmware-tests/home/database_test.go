package home

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// A move is a Mosquitto, and the gateway that takes its place at the same address.
type move struct {
	t   *testing.T
	old *rig.Mosquitto
	*rig.Gateway
	database string
}

func newMove(t *testing.T, config string) *move {
	t.Parallel()
	m := &move{t: t, old: rig.StartMosquitto(t, "persistence true\n"+config), Gateway: rig.NewGateway(t)}
	m.Addr, m.database = m.old.Addr, filepath.Join(m.old.Dir, "mosquitto.db")
	return m
}

// importConfig stops Mosquitto, and returns what the import said.
func (m *move) importConfig() string {
	m.t.Helper()
	m.old.Stop()
	r := rig.Run(m.t, m.Command("import", filepath.Join(m.old.Dir, "mosquitto.conf")))
	if r.Code != 0 {
		m.t.Fatalf("%+v", r)
	}
	rig.WriteFile(m.t, m.ConfigPath, r.Stdout)
	m.DataDir = filepath.Join(m.old.Dir, "limpet")
	return r.Stderr
}

func (m *move) importAll() string {
	m.t.Helper()
	wantAll(m.t, m.importConfig(), "limpet import "+m.database+" --config")
	return m.Run("import", m.database)
}

func (m *move) client() *rig.Client { return rig.Connect(m.t, m.Addr, rig.ClientOptions{}) }

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in\n%s", part, text)
		}
	}
}

func TestRetainedValuesComeAlong(t *testing.T) {
	m := newMove(t, "")
	devices := strings.Repeat(`{"ieee_address":"0x00124b0012345678"},`, 35_000)
	want := map[string]string{"zigbee2mqtt/bridge/devices": devices, "/lead/ing": "\x00\xff", "$mine/é": "x"}
	for i := range 300 {
		want[fmt.Sprintf("homeassistant/sensor/%d/config", i)] = fmt.Sprint(i)
	}
	publisher := m.client()
	for topic, payload := range want {
		publisher.Send(rig.Message{Topic: topic, Payload: payload, QoS: 1, Retain: true})
	}
	publisher.Send(rig.Message{Topic: "deleted", Payload: "x", QoS: 1, Retain: true})
	publisher.Send(rig.Message{Topic: "deleted", QoS: 1, Retain: true})

	wantAll(t, m.importAll(), " 303 retained values\n")
	m.Start()
	reader := m.client()
	reader.Subscribe("$mine/#", 1)
	reader.Subscribe("#", 1)
	for _, got := range reader.Await("", len(want)) {
		if want[got.Topic] != got.Payload || !got.Retain {
			t.Errorf("%s has %.40q", got.Topic, got.Payload)
		}
	}
	m.client().Send(rig.Message{Topic: "zigbee2mqtt/bridge/devices", Payload: devices + "new", QoS: 1, Retain: true})
	reader.AwaitPayload("zigbee2mqtt/bridge/devices", func(payload string) bool { return payload == devices+"new" })
}

func TestSessionsGoOnWhereTheyWere(t *testing.T) {
	m := newMove(t, "queue_qos0_messages true")
	w := dial(t, m.Addr, "historian")
	w.subscribe(7, mqtt.Subscription{Filter: "a/#", QoS: 1, RetainAsPublished: true})
	w.subscribe(0, mqtt.Subscription{Filter: "/own/+", QoS: 1, NoLocal: true})
	w.leave()
	publisher := m.client()
	publisher.Send(rig.Message{Topic: "a/1", Payload: "one", QoS: 1, Retain: true})
	publisher.Send(rig.Message{Topic: "a/2", Payload: "two"})
	publisher.Send(rig.Message{Topic: "a/3", Payload: "three", QoS: 1, Properties: &paho.PublishProperties{
		MessageExpiry: new(uint32(5 * 3600)), User: paho.UserProperties{{Key: "k", Value: "v"}},
	}})

	wantAll(t, m.importAll(), " 1 session\n", " 2 subscriptions\n", " 3 queued messages\n")
	wantAll(t, m.Run("import", m.database), "Nothing was changed")
	m.Start()
	if w = dial(t, m.Addr, "historian"); !w.resumed {
		t.Error("the session is not there")
	}
	w.expect("a/1=one q1 retained sub 7", "a/2=two q0 sub 7", "a/3=three q1 for 5h sub 7 k:v")
	w.send(&mqtt.Publish{Topic: []byte("/own/x"), Payload: []byte("mine")})
	w.settle()
	m.client().Publish("/own/x", "theirs")
	w.expect("/own/x=theirs q1")
}

func TestQoS2ExchangesEndExactlyOnce(t *testing.T) {
	m := newMove(t, "")
	receiver := dial(t, m.Addr, "receiver")
	receiver.subscribe(0, mqtt.Subscription{Filter: "q", QoS: 2})
	publisher := m.client()
	send := func(payload string) { publisher.Send(rig.Message{Topic: "q", Payload: payload, QoS: 2}) }
	for _, payload := range []string{"done", "confirmed", "unconfirmed"} {
		send(payload)
		receiver.expect("q=" + payload + " q2")
	}
	for id := uint16(1); id <= 2; id++ {
		receiver.send(&mqtt.Ack{Type: mqtt.TypePubrec, PacketID: id})
		receiver.expect(fmt.Sprint("PUBREL #", id))
	}
	receiver.send(&mqtt.Ack{Type: mqtt.TypePubcomp, PacketID: 1})
	receiver.leave()
	send("queued")
	unreleased := &mqtt.Publish{Topic: []byte("q"), Payload: []byte("unreleased"), QoS: 2, PacketID: 77}
	sender := dial(t, m.Addr, "sender")
	sender.send(unreleased)
	sender.expect("PUBREC #77")
	sender.leave()

	m.importAll()
	m.Start()
	sender, unreleased.Dup = dial(t, m.Addr, "sender"), true
	sender.send(unreleased)
	sender.expect("PUBREC #77")
	sender.send(&mqtt.Ack{Type: mqtt.TypePubrel, PacketID: 77})
	sender.expect("PUBCOMP #77")
	m.client().Publish("q", "last")
	receiver = dial(t, m.Addr, "receiver")
	receiver.expect("PUBREL #2", "q=unconfirmed q2 again #3", "q=queued q2", "q=unreleased q2", "q=last q1")
}

func TestBacklogsGoToTheirBridges(t *testing.T) {
	cloud := rig.StartMosquitto(t, "")
	link := rig.NewProxy(t, cloud.Addr)
	link.Cut()
	m := newMove(t, fmt.Sprintf(`connection usual
address %[1]s
topic # out 1 plant/ sites/7/
connection renamed
address %[1]s
local_clientid mine
topic office/# out 2
`, link.Addr))
	publisher := m.client()
	for _, topic := range []string{"plant/level", "office/heat"} {
		publisher.PublishNumbers(topic, 1, 200)
	}
	wantAll(t, m.importConfig(), "--config FILE --bridge 'renamed=mine'\n", "one over 4MiB now disconnects")
	wantAll(t, m.Run("import", m.database, "--bridge", "renamed=mine"), " 0 sessions\n",
		" 200 messages for the bridge usual\n", " 200 messages for the bridge renamed\n")

	far := rig.Connect(t, cloud.Addr, rig.ClientOptions{})
	far.Subscribe("#", 1)
	link.Restore()
	m.Start()
	publisher = m.client()
	for local, remote := range map[string]string{"plant/level": "sites/7/level", "office/heat": "office/heat"} {
		publisher.Publish(local, "201")
		if far.AwaitNumbers(remote, 1, 201); len(far.Messages(remote)) != 201 {
			t.Errorf("%s got %d messages", remote, len(far.Messages(remote)))
		}
	}
}

func TestAnIncomingBridgeKeepsItsQueue(t *testing.T) {
	m := newMove(t, "connection cloud\naddress "+rig.FreeAddr(t)+"\ncleansession true\ntopic # out 1")
	shed := dial(t, m.Addr, "shed")
	shed.subscribe(0, mqtt.Subscription{Filter: "#", QoS: 1, NoLocal: true, RetainAsPublished: true})
	shed.leave()
	m.client().Publish("shed/door", "open")
	if report := m.importAll(); strings.Contains(report, "for the bridge") {
		t.Error(report)
	}
	m.Start()
	dial(t, m.Addr, "shed").expect("shed/door=open q1")
}

func TestMessagesForACleanSessionAreNoDamage(t *testing.T) {
	m := newMove(t, "")
	stalled := connect(t, m.Addr, mqtt.Connect{ClientID: "stalled", CleanStart: true})
	stalled.subscribe(0, mqtt.Subscription{Filter: "#", QoS: 1})
	m.client().Send(rig.Message{Topic: "a", Payload: "1", QoS: 1, Retain: true})
	m.client().Send(rig.Message{Topic: "a", QoS: 1, Retain: true})
	wantAll(t, m.importAll(), " 0 retained values\n", " 2 messages: in no saved queue")
}

func TestAReceiptThatWentBackIsLeft(t *testing.T) {
	m := newMove(t, "")
	for _, topic := range []string{"a", "$import/mosquitto.db"} {
		m.client().Send(rig.Message{Topic: topic, Payload: "1", QoS: 1, Retain: true})
	}
	wantAll(t, m.importAll(), " 1 retained value\n", " 1 retained value: the receipt")
	wantAll(t, m.Run("import", m.database), "Nothing was changed")
}

// smallHome leaves a database with a session, its queue and two retained values.
func smallHome(t *testing.T) *move {
	m := newMove(t, "")
	w := dial(t, m.Addr, "panel")
	w.subscribe(0, mqtt.Subscription{Filter: "#", QoS: 1})
	w.leave()
	m.client().Send(rig.Message{Topic: "door", Payload: "old", QoS: 1, Retain: true})
	m.client().Send(rig.Message{Topic: "lamp", Payload: strings.Repeat("x", 2000), QoS: 1, Retain: true})
	m.importConfig()
	return m
}

func (m *move) snapshot() string {
	return rig.Run(m.t, exec.Command("sh", "-c", `cd "$0" && find . -type f -exec cksum {} + | sort`, m.DataDir)).Stdout
}

func (m *move) refuses(file, why string) {
	m.t.Helper()
	before := m.snapshot()
	r := m.Try("import", file)
	if wantAll(m.t, r.Stderr, why); r.Code != 1 || m.snapshot() != before {
		m.t.Errorf("%+v changed\n%s\nto\n%s", r, before, m.snapshot())
	}
}

func TestAnImportIsAllOrNothing(t *testing.T) {
	m := smallHome(t)
	m.Start()
	m.client().Send(rig.Message{Topic: "door", Payload: "new", QoS: 1, Retain: true})
	wantAll(t, m.Try("import", m.database).Stderr, "a broker is running")
	m.Stop()

	whole, err := os.ReadFile(m.database)
	rig.Check(t, err)
	other := filepath.Join(m.Dir, "other.db")
	const retainedChunkBytes = 16
	m.refuses(rig.WriteFile(t, other, string(whole[:len(whole)-3])), "is cut short")
	m.refuses(rig.WriteFile(t, other, string(whole[:len(whole)-retainedChunkBytes])+strings.Repeat("\x00", retainedChunkBytes)), "is damaged")
	m.refuses(rig.WriteFile(t, other, ""), "is cut short")
	m.refuses(m.ConfigPath, "is not a Mosquitto database")
	config, err := os.ReadFile(m.ConfigPath)
	rig.Check(t, err)
	for limit, why := range map[string]string{
		`max_packet_size = "1KiB"`:    `on "lamp" has 2004 bytes; set limits.max_packet_size`,
		`max_retained_bytes = "1KiB"`: "at max_retained_bytes",
	} {
		rig.WriteFile(t, m.ConfigPath, strings.Replace(string(config), `max_packet_size = "4MiB"`, limit, 1))
		m.refuses(m.database, why)
	}

	rig.WriteFile(t, m.ConfigPath, string(config))
	wantAll(t, m.Run("import", m.database), "Taken:\n        1 retained value\n", "Left:\n        1 retained value: Limpet has its own")
	m.old.Start()
	m.client().Publish("later", "x")
	m.old.Stop()
	m.refuses(m.database, "has taken another mosquitto.db")

	m.Start()
	if got := dial(t, m.Addr, "panel").next(); got != "door=old q1" {
		t.Errorf("the queue starts with %s", got)
	}
	reader := m.client()
	reader.Subscribe("door", 1)
	if got := reader.Await("door", 1)[0].Payload; got != "new" {
		t.Errorf("the door retains %s", got)
	}
	m.Run("retained", "delete", "$import/mosquitto.db", "--yes")
	m.Stop()
	wantAll(t, m.Run("import", m.database), "1 session: Limpet has its own", "3 messages: for sessions that were left")
}

func TestRootImportsAsTheOwnerOfTheStore(t *testing.T) {
	rig.Need(t, rig.Root)
	const user = 4321
	m := smallHome(t)
	rig.Check(t, os.Mkdir(m.DataDir, 0o700))
	rig.Check(t, os.Chown(m.DataDir, user, user))
	rig.Check(t, os.Chmod(m.old.Dir, 0o711))
	m.Run("import", m.database)
	var owners []uint32
	rig.Check(t, filepath.Walk(m.DataDir, func(_ string, info os.FileInfo, err error) error {
		if err == nil {
			owners = append(owners, info.Sys().(*syscall.Stat_t).Uid)
		}
		return err
	}))
	if len(owners) < 3 || !slices.Equal(slices.Compact(owners), []uint32{user}) {
		t.Errorf("the store's files belong to %v", owners)
	}
}

func TestAPowerCutLeavesAllOrNothing(t *testing.T) {
	m := smallHome(t)
	disk := rig.NewDisk(t, 256<<20)
	data := filepath.Join(disk.Dir, "data")
	m.Start("--data", data)
	m.client().Send(rig.Message{Topic: "earlier", Payload: "x", QoS: 1, Retain: true})
	m.Stop()
	// The cut comes later each time, until the import has outrun it.
	for wait, done := time.Millisecond, false; !done; wait += wait / 3 {
		importing := rig.Start(t, m.Command("import", m.database, "--config", m.ConfigPath, "--data", data))
		time.Sleep(wait)
		disk.CutPower(importing)
		report := m.Run("store", "verify", "--data", data)
		done = strings.Contains(report, "1 session, 2 queued messages, 4 retained values")
		if !done && (!strings.Contains(report, "0 sessions, 0 queued messages, 1 retained value") || strings.Contains(importing.Log(), "Taken")) {
			t.Fatalf("after %v: %s%s", wait, importing.Log(), report)
		}
	}
}
