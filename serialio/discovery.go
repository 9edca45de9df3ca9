package serialio

import (
	"context"
	"fmt"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/topic"
	"github.com/limpet-mqtt/limpet/serialio/internal/compose"
	"github.com/limpet-mqtt/limpet/serialio/internal/homeassistant"
)

// HomeAssistant is the [homeassistant] table.
type HomeAssistant struct {
	Discovery bool   `config:"discovery"`
	Prefix    string `config:"prefix"`
}

// SetDefaults sets what holds for keys that are left out.
func (h *HomeAssistant) SetDefaults() { h.Prefix = "homeassistant" }

// Check reports each problem under its key.
func (h *HomeAssistant) Check(report func(key, problem string)) {
	const prefixBytesMax = 256
	h.Prefix = strings.TrimSuffix(h.Prefix, "/")
	if err := topic.CheckName(h.Prefix); err != nil {
		report("prefix", fmt.Sprintf(`%v; write Home Assistant's discovery prefix, usually "homeassistant"`, err))
	} else if h.Prefix[0] == '$' || len(h.Prefix) > prefixBytesMax {
		report("prefix", fmt.Sprintf(`must not start with $ or have over %d bytes; write Home Assistant's discovery prefix, usually "homeassistant"`, prefixBytesMax))
	}
}

// Notes returns warnings about settings that are valid but may not be meant.
func (h *HomeAssistant) Notes() []string { return nil }

// Gateway is what Home Assistant is told of the gateway itself.
type Gateway struct {
	NodeID, Version string
	Bridges         []string
}

// Discovery announces a Manager's sources to Home Assistant. Its methods must not
// be called concurrently.
type Discovery struct {
	manager   *Manager
	announcer *homeassistant.Announcer // nil while there is nothing to do
}

// NewDiscovery returns a Discovery that costs nothing until it is turned on.
func NewDiscovery(m *Manager) *Discovery { return &Discovery{manager: m} }

// Apply announces the manager's sources as they are now. With discovery off, it
// withdraws whatever this run or an earlier one announced.
func (d *Discovery) Apply(ctx context.Context, settings HomeAssistant, gateway Gateway) error {
	m := d.manager
	var site homeassistant.Site
	if settings.Discovery {
		site = homeassistant.Site{Prefix: settings.Prefix, NodeID: gateway.NodeID, Version: gateway.Version, Bridges: gateway.Bridges}
		for _, p := range m.list() {
			site.Sources = append(site.Sources, p.latest.Load().sources()...)
		}
	}
	if !settings.Discovery {
		m.observer.Store(nil)
	}
	if err := d.announce(ctx, site); err != nil || !settings.Discovery {
		return err
	}
	announcer := d.announcer
	m.observer.Store(new(observer(func(port, device, instance string, values []compose.Published) {
		announcer.Observe(homeassistant.SourceID{Port: port, Device: device}, instance, fieldsOf(values))
	})))
	return nil
}

// announce starts an announcer only if there is something to say, or to take back.
func (d *Discovery) announce(ctx context.Context, site homeassistant.Site) (err error) {
	m := d.manager
	if d.announcer != nil {
		if alive, err := d.announcer.Configure(ctx, site); alive {
			return err
		}
		d.Close()
	}
	if remembers, err := homeassistant.Remembers(ctx, m.broker); err != nil || !remembers && site.Prefix == "" {
		return err
	}
	d.announcer, err = homeassistant.Start(ctx, m.broker, site, m.repeat)
	return err
}

// Close leaves what was announced in place. The broker must still be running.
func (d *Discovery) Close() {
	d.manager.observer.Store(nil)
	if d.announcer != nil {
		d.announcer.Close()
		d.announcer = nil
	}
}
