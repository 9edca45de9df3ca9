package auth

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

const patience = 30 * time.Second

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func program(t *testing.T, name string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	if os.Getenv("LIMPET_TEST_ALL") == "1" {
		t.Fatalf("%s is not installed", name)
	}
	t.Skipf("%s is not installed", name)
	return ""
}

func TestFileFromMosquittoPasswd(t *testing.T) {
	tool, path := program(t, "mosquitto_passwd"), filepath.Join(t.TempDir(), "passwd")
	check(t, os.WriteFile(path, nil, 0o600))
	const password = "pä ss:$word"
	users := map[string][]string{"six": {"-H", "sha512"}, "seven": {"-H", "sha512-pbkdf2"}, "é slow": {"-I", "5000"}}
	for name, options := range users {
		if output, err := exec.Command(tool, append(options, "-b", path, name, password)...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	text, err := os.ReadFile(path)
	check(t, err)
	passwords := mustPasswords(t, string(text))
	for name := range users {
		if !passwords.verify(name, []byte(password)) || passwords.verify(name, []byte("wrong")) {
			t.Errorf("%s is misjudged in\n%s", name, text)
		}
	}
}

// TestMosquittoAgrees logs in to Mosquitto with hashes written here, and has it
// judge every case of the table of verdicts.
func TestMosquittoAgrees(t *testing.T) {
	var passwords []byte
	for _, name := range []string{"admin", "ann", "bob", "a+", "seeder"} {
		var err error
		passwords, err = SetPassword(passwords, name, HashPassword([]byte("for "+name)))
		check(t, err)
	}
	socket := startMosquitto(t, string(passwords), siteACL+"user seeder\ntopic #\ntopic $app/#\ntopic $other/#\n")
	if _, reason := logIn(t, socket, identity{"c", "ann"}, "wrong"); reason == mqtt.Success {
		t.Fatal("a wrong password was taken")
	}
	session := func(who identity) *peer {
		p, reason := logIn(t, socket, who, "for "+who.user)
		if reason != mqtt.Success {
			t.Fatalf("%+v: %v", who, reason)
		}
		return p
	}
	seeder := session(identity{"seeder", "seeder"})
	for _, c := range verdicts() {
		if !seeder.retain(c.name) {
			t.Fatalf("cannot seed %s", c.name)
		}
		client := session(c.who)
		if write, read := client.retain(c.name), client.receives(c.name); read != c.read || write != c.write {
			t.Errorf("%s: Mosquitto says read %v, write %v", c.why, read, write)
		}
	}
}

func startMosquitto(t *testing.T, passwords, acl string) (socket string) {
	broker, dir := program(t, "mosquitto"), t.TempDir()
	self, err := user.Current()
	check(t, err)
	config := fmt.Sprintf("user %s\nlistener 0 socket\nallow_anonymous true\npassword_file passwd\nacl_file acl\n", self.Username)
	for name, text := range map[string]string{"conf": config, "passwd": passwords, "acl": acl} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	t.Chdir(dir) // A socket's path must be short.
	command := exec.CommandContext(t.Context(), broker, "-c", "conf")
	check(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // It is killed.
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("unix", "socket")
		if err == nil {
			conn.Close()
			return "socket"
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// A peer is an MQTT 5 client that does one thing at a time.
type peer struct {
	t      *testing.T
	conn   net.Conn
	unread []byte
}

func logIn(t *testing.T, socket string, who identity, password string) (*peer, mqtt.Reason) {
	conn, err := net.Dial("unix", socket)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	p, named := &peer{t: t, conn: conn}, who.user != ""
	connect := mqtt.Connect{Version: mqtt.V5, ClientID: who.clientID, CleanStart: true,
		User: who.user, HasUser: named, Password: []byte(password), HasPassword: named}
	var connack mqtt.Connack
	h, body := p.ask(connect.Append(nil))
	check(t, connack.Decode(mqtt.V5, h, body))
	return p, connack.Reason
}

func (p *peer) retain(name string) (allowed bool) {
	publish := mqtt.Publish{Topic: []byte(name), Payload: []byte("x"), QoS: 1, PacketID: 1, Retain: true}
	var ack mqtt.Ack
	h, body := p.ask(publish.Append(nil, mqtt.V5))
	check(p.t, ack.Decode(mqtt.V5, h, body))
	return !ack.Reason.Failed()
}

// receives reports whether subscribing brings a retained message before a ping
// is answered.
func (p *peer) receives(name string) bool {
	subscribe := mqtt.Subscribe{PacketID: 2, Subscriptions: []mqtt.Subscription{{Filter: name}}}
	first, _ := p.ask(subscribe.Append(nil, mqtt.V5))
	second, _ := p.ask(mqtt.AppendPing(nil, mqtt.TypePingreq))
	return slices.Contains([]mqtt.Type{first.Type, second.Type}, mqtt.TypePublish)
}

// ask sends a packet and returns the next that arrives.
func (p *peer) ask(packet []byte) (mqtt.Header, []byte) {
	check(p.t, p.conn.SetDeadline(time.Now().Add(patience)))
	_, err := p.conn.Write(packet)
	check(p.t, err)
	for {
		h, complete, err := mqtt.ParseHeader(p.unread)
		check(p.t, err)
		if end := h.Size + h.Length; complete && end <= len(p.unread) {
			body := p.unread[h.Size:end]
			p.unread = p.unread[end:]
			return h, body
		}
		chunk := make([]byte, 1024)
		n, err := p.conn.Read(chunk)
		check(p.t, err)
		p.unread = append(p.unread, chunk[:n]...)
	}
}
