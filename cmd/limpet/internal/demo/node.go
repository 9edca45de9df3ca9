package demo

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/limpet-mqtt/limpet/bridge"
	"github.com/limpet-mqtt/limpet/cmd/limpet/internal/gateway"
	"github.com/limpet-mqtt/limpet/configs"
	"github.com/limpet-mqtt/limpet/edge/admin"
)

const anyPort = "127.0.0.1:0"

// errStopped is for a node that has ended without a fault, as it does on a signal.
var errStopped = errors.New("stopped")

// nodeConfig is what tells the gateway from the cloud.
type nodeConfig struct {
	name string
	// mqttAddress and adminAddress are used if they are free.
	mqttAddress, adminAddress string
	blocks                    string
}

func cloudConfig() nodeConfig {
	return nodeConfig{name: "cloud", mqttAddress: "127.0.0.1:1884", adminAddress: "127.0.0.1:8184"}
}

func gatewayConfig(uplinkAddress, meterAddress string, sensors []*sensor) nodeConfig {
	blocks := fmt.Sprintf(`
[[bridge]]
name = "cloud"
urls = ["mqtt://%s"]
max_backoff = "1s"
max_rate = 50                   # slow enough to watch the spool drain

[[bridge.out]]
filter = "sensors/#"
remote_prefix = "sites/{node_id}/"

[[bridge.out]]
filter = "meters/#"
remote_prefix = "sites/{node_id}/"
batch = "5s"                    # these travel together, compressed, on sites/.../batch

[[serial]]
name = "cabinet"
port = "tcp://%s"
format = "modbus"
topic = "meters"

[[serial.device]]
name = "house"
profile = "eastron-sdm120"
interval = "1s"
`, uplinkAddress, meterAddress)
	for _, s := range sensors {
		blocks += fmt.Sprintf("\n[[serial]]\nname = %q\nport = %q\nformat = %q\ntopic = \"sensors/%[1]s\"\n", s.name, s.path, s.format)
	}
	return nodeConfig{name: "gateway", mqttAddress: "127.0.0.1:1883", adminAddress: "127.0.0.1:8183", blocks: blocks}
}

// A node is a whole Limpet within this process, which so leaves none behind.
type node struct {
	configPath, mqttAddress, loginURL string

	api    *admin.Client
	cancel context.CancelFunc
	done   chan struct{}
	err    error // why it ended, once done is closed
}

// startNode makes dir, and returns once the node serves from there.
func startNode(ctx context.Context, version, dir string, config nodeConfig) (*node, error) {
	n := &node{configPath: filepath.Join(dir, "limpet.toml"), done: make(chan struct{})}
	if err := n.configure(config); err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return nil, err
	}
	source := configs.Source{File: n.configPath}
	var life context.Context
	life, n.cancel = context.WithCancel(context.Background())
	go func() {
		defer close(n.done)
		n.err = errors.Join(gateway.Run(life, gateway.Options{Source: source, Version: version, LogOutput: log}), log.Close())
	}()
	if err := n.awaitConsole(ctx, source.DataDirs()[0]); err != nil {
		return nil, fmt.Errorf("cannot start the %s: %w", config.name, cmp.Or(n.stop(), err))
	}
	return n, nil
}

func (n *node) configure(config nodeConfig) error {
	addresses, err := freeAddresses(config.mqttAddress, config.adminAddress)
	if err != nil {
		return err
	}
	n.mqttAddress = addresses[0]
	if err := os.Mkdir(filepath.Dir(n.configPath), 0o700); err != nil {
		return err
	}
	return os.WriteFile(n.configPath, fmt.Appendf(nil, `node_id = "demo-%s"

[storage]
min_free = "1MiB"               # the temporary directory may be a small one
allow_volatile = true           # or in memory

[[listener]]
address = %q
allow_anonymous = true

[admin]
address = %q
%s`, config.name, addresses[0], addresses[1], config.blocks), 0o600)
}

// freeAddresses returns each address, or another in place of one that is taken.
func freeAddresses(wanted ...string) (free []string, err error) {
	for _, address := range wanted {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			if listener, err = net.Listen("tcp", anyPort); err != nil {
				return nil, err
			}
		}
		defer listener.Close() // Held until all are chosen, so that they differ.
		free = append(free, listener.Addr().String())
	}
	return free, nil
}

func (n *node) awaitConsole(ctx context.Context, dataDir string) (err error) {
	for {
		if n.api, err = admin.Dial(ctx, dataDir); !errors.Is(err, admin.ErrNotRunning) {
			break
		}
		select {
		case <-n.done:
			return errStopped
		case <-time.After(10 * time.Millisecond):
		}
	}
	if err == nil {
		_, err = n.status(ctx) // which is answered once the start is complete
	}
	if err != nil {
		return err
	}
	var link admin.Link
	err = n.get(ctx, "/link", &link)
	n.loginURL = link.URL
	return err
}

// status is the part of the API's answer that the demo shows.
type status struct {
	Bridges []bridge.Status `json:"bridges"`
}

func (n *node) status(ctx context.Context) (s status, err error) {
	err = n.get(ctx, "/status", &s)
	return s, err
}

func (n *node) get(ctx context.Context, path string, answer any) error {
	text, err := n.api.Get(ctx, path, nil)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, answer)
}

func (n *node) stop() error {
	n.cancel()
	<-n.done
	return n.err
}
