package packaging

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/term"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// A demo is "limpet demo" with a temporary directory of its own.
type demo struct {
	*rig.Process
	t    *testing.T
	tmp  string
	keys io.Writer
}

func demoCommand(t *testing.T, tmp string) *exec.Cmd {
	if runtime.GOOS != "linux" {
		rig.Unavailable(t, "the demo needs Linux")
	}
	cmd := exec.Command(rig.Binary(t, rig.Native), "demo")
	cmd.Dir, cmd.Env = tmp, []string{"TMPDIR=" + tmp} // With no PATH, it can use no other program.
	return cmd
}

func startDemo(t *testing.T) *demo {
	tmp := rig.TempDir(t)
	cmd := demoCommand(t, tmp)
	keys, err := cmd.StdinPipe()
	rig.Check(t, err)
	d := &demo{rig.Start(t, cmd), t, tmp, keys}
	d.awaitStatus("up", func(_, inCloud int) bool { return inCloud > 0 })
	return d
}

var statusLine = regexp.MustCompile(`uplink (\w+) +readings \d+ +in the spool (\d+) +in the cloud (\d+)\n$`)

func (d *demo) awaitStatus(uplink string, want func(spooled, inCloud int) bool) {
	d.t.Helper()
	rig.Eventually(d.t, "a status with the uplink "+uplink, func() bool {
		match := statusLine.FindStringSubmatch(d.Log())
		if match == nil {
			return false
		}
		spooled, _ := strconv.Atoi(match[2])
		inCloud, _ := strconv.Atoi(match[3])
		return match[1] == uplink && want(spooled, inCloud)
	})
}

// shown returns the word that follows a label in the introduction.
func (d *demo) shown(label string) string {
	_, rest, _ := strings.Cut(d.Log(), "  "+label+" ")
	return strings.TrimSuffix(strings.Fields(rest)[0], ",")
}

func wantCleanEnd(t *testing.T, p *rig.Process, tmp string) {
	t.Helper()
	code := p.Wait()
	if left, err := os.ReadDir(tmp); code != 0 || err != nil || len(left) > 0 {
		t.Errorf("the demo ended with code %d, and left %v (%v)", code, left, err)
	}
}

// The demos run one after the other, or they would race for the usual ports.
func TestDemo(t *testing.T) {
	t.Parallel()
	t.Run("spools and drains", demoSpoolsAndDrains)
	t.Run("restores the terminal", demoRestoresTerminal)
}

func demoSpoolsAndDrains(t *testing.T) {
	if taken, err := net.Listen("tcp", "127.0.0.1:1883"); err == nil {
		defer taken.Close()
	}
	d := startDemo(t)
	site, token, _ := strings.Cut(d.shown("Gateway console"), "/#token=")
	login, err := http.Post(site+"/api/v1/login", "application/json", strings.NewReader(fmt.Sprintf(`{"token":%q}`, token)))
	rig.Check(t, err)
	defer login.Body.Close()
	if login.StatusCode != http.StatusOK {
		t.Errorf("the login link gives %s", login.Status)
	}
	panel := rig.Connect(t, d.shown("MQTT"), rig.ClientOptions{})
	panel.Subscribe("sensors/#", 0)
	for topic, field := range map[string]string{"weather": "temperature", "gps": "latitude", "pump": "flow"} {
		wantAll(t, panel.Await("sensors/"+topic, 1)[0].Payload, `"`+field+`":`)
	}

	fmt.Fprint(d.keys, " ")
	var total int
	d.awaitStatus("DOWN", func(spooled, inCloud int) bool { total = spooled + inCloud; return spooled >= 20 })
	fmt.Fprint(d.keys, " ")
	d.awaitStatus("up", func(spooled, inCloud int) bool { return spooled < 5 && inCloud >= total })
	d.Signal(syscall.SIGINT)
	wantCleanEnd(t, d.Process, d.tmp)
}

func demoRestoresTerminal(t *testing.T) {
	user, terminal, err := pty.Open()
	rig.Check(t, err)
	defer func() { _, _ = user.Close(), terminal.Close() }()
	state := func() term.State {
		state, err := term.GetState(int(terminal.Fd()))
		rig.Check(t, err)
		return *state
	}
	before, tmp := state(), rig.TempDir(t)
	cmd := demoCommand(t, tmp)
	cmd.Stdin, cmd.Stdout = terminal, terminal
	p := rig.Start(t, cmd)
	go func() { _, _ = io.Copy(io.Discard, user) }()
	rig.Eventually(t, "the demo to take single keys", func() bool { return state() != before })
	fmt.Fprint(user, "\x03")
	wantCleanEnd(t, p, tmp)
	if state() != before {
		t.Error("the terminal is not as it was")
	}
}
