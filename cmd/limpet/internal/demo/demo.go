// Package demo shows Limpet without hardware. A real gateway reads simulated
// sensors and bridges to a second Limpet, over a link that the user can cut.
package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/limpet-mqtt/limpet/configs"
)

const refreshInterval = 250 * time.Millisecond

// A demo is everything that runs: sensors, gateway, uplink, cloud.
type demo struct {
	sensors []*sensor
	meter   *meter
	gateway *node
	uplink  *uplink
	cloud   *node

	// undo has a step for each thing that was started, in that order.
	undo []func() error
}

// Run runs the demo until ctx ends, a signal arrives or the user quits.
func Run(ctx context.Context, version string, keyboard, display *os.File) (err error) {
	ctx, cancel := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer cancel()
	d := new(demo)
	defer func() { err = errors.Join(err, d.stop()) }()
	if err = d.start(ctx, version); err == nil {
		screen := openScreen(keyboard, display)
		defer screen.close()
		err = d.interact(ctx, screen)
	}
	if errors.Is(err, errStopped) || ctx.Err() != nil {
		return nil
	}
	return err
}

func (d *demo) start(ctx context.Context, version string) error {
	dir, err := os.MkdirTemp("", "limpet-demo-")
	if err != nil {
		return fmt.Errorf("the demo needs a temporary directory, which TMPDIR can name: %w", err)
	}
	d.undo = append(d.undo, func() error { return os.RemoveAll(dir) })

	for _, model := range models {
		sensor, err := plugIn(model, dir)
		if err != nil {
			return fmt.Errorf("cannot simulate a serial port: %w", err)
		}
		d.sensors, d.undo = append(d.sensors, sensor), append(d.undo, sensor.unplug)
	}
	if d.meter, err = startMeter(); err != nil {
		return err
	}
	d.undo = append(d.undo, d.meter.close)
	if d.cloud, err = startNode(ctx, version, filepath.Join(dir, "cloud"), cloudConfig()); err != nil {
		return err
	}
	d.undo = append(d.undo, d.cloud.stop)
	if d.uplink, err = openUplink(d.cloud.mqttAddress); err != nil {
		return err
	}
	d.undo = append(d.undo, d.uplink.close)
	if d.gateway, err = startNode(ctx, version, filepath.Join(dir, "gateway"), gatewayConfig(d.uplink.address(), d.meter.address(), d.sensors)); err != nil {
		return err
	}
	d.undo = append(d.undo, d.gateway.stop)
	for _, sensor := range d.sensors {
		go sensor.run(ctx)
	}
	return nil
}

func (d *demo) stop() (err error) {
	for i := len(d.undo) - 1; i >= 0; i-- {
		err = errors.Join(err, d.undo[i]())
	}
	return err
}

func (d *demo) interact(ctx context.Context, screen *screen) error {
	screen.print(fmt.Sprintf(`Limpet demo: three serial sensors and a Modbus TCP meter -> gateway -> uplink -> cloud

  Gateway console  %s
  Cloud console    %s
  MQTT             %s, topics sensors/# and meters/#
  Config           %s (saving it applies it)
  Commands         %s top --config %[4]s

The meter's readings go up in compressed batches, one every five seconds.
Press space to take the uplink down and watch the spool grow, and again to
watch it drain. Press q to quit.

`, d.gateway.loginURL, d.cloud.loginURL, d.gateway.mqttAddress, d.gateway.configPath, os.Args[0]))
	if config, err := configs.Load(configs.Source{File: d.gateway.configPath}); err == nil && config.Storage.Volatile {
		screen.print("The demo's data is in memory and would not survive a reboot.\n\n")
	}

	ticker := time.NewTicker(refreshInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case key := <-screen.keys:
			switch key {
			case ' ':
				d.uplink.toggle()
			case 'q', 'Q', ctrlC, ctrlD:
				return nil
			}
		case <-ticker.C:
		}
		line, err := d.describe(ctx)
		if err != nil {
			return err
		}
		if err := screen.showStatus(line); err != nil {
			return nil // Nobody is watching any more.
		}
	}
}

// describe follows the readings from the sensors to the cloud, in one line.
func (d *demo) describe(ctx context.Context) (string, error) {
	gateway, err := d.gateway.status(ctx)
	if err != nil {
		return "", err
	}
	readings := d.meter.readings.Load()
	for _, sensor := range d.sensors {
		readings += sensor.readings.Load()
	}
	var spooled int64
	var acknowledged uint64 // by the cloud, which itself counts a batch as one
	state := "connecting"
	for _, bridge := range gateway.Bridges {
		spooled += bridge.SpoolMessages
		acknowledged += bridge.MessagesSent
		if bridge.Connected {
			state = "up"
		}
	}
	if d.uplink.isDown() {
		state = "DOWN"
	}
	return fmt.Sprintf("uplink %-10s  readings %-6d  in the spool %-6d  in the cloud %d", state, readings, spooled, acknowledged), nil
}
