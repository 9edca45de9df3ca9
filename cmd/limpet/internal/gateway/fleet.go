package gateway

import (
	"context"
	"errors"
	"maps"
	"os"
	"strings"

	"github.com/limpet-mqtt/limpet/bridge"
	"github.com/limpet-mqtt/limpet/bridge/fleet"
	"github.com/limpet-mqtt/limpet/cmd/limpet/internal/diagnose"
	"github.com/limpet-mqtt/limpet/configs"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/serialio"
)

var errStopping = errors.New("limpet is stopping")

// configureFleet comes before the bridges start. The agent sets to work once the
// config's result is known.
func (g *Gateway) configureFleet(config *configs.Config) {
	agent := g.agent.Load()
	if agent == nil && config.Fleet == nil {
		return
	}
	if agent == nil {
		bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Without one, no power cut is told from a crash.
		agent = fleet.NewAgent(fleet.Options{Site: fleetSite{site{g}}, DataDir: config.Storage.Dir, BootID: strings.TrimSpace(string(bootID)), Log: g.log})
		g.agent.Store(agent)
		g.bridges.SetController(agent)
	}
	agent.Configure(config.Fleet)
}

// adopt puts the fleet's choice in force, or leaves all as it was.
func (g *Gateway) adopt(choice fleet.Choice, load pushLoader) error {
	g.changing.Lock()
	defer g.changing.Unlock()
	if g.stopped {
		return errStopping
	}
	next := g.layers
	next.choice = choice
	config, _, err := next.resolve(load)
	if err != nil {
		return err
	}
	changes, err := g.apply(config)
	if err != nil {
		return err
	}
	g.layers = next
	if len(changes) > 0 {
		g.log.Info("the fleet has changed the config", "changes", summary(changes))
	}
	// This changes nothing, unless the gateway's own files have. It settles what
	// to watch and whether they are refused, as any reload does.
	g.reload(configs.Load(g.source()))
	return nil
}

// fleetSite is the gateway as the fleet's agent sees it.
type fleetSite struct{ site }

func (s fleetSite) RaiseAlarm(name, message string) { s.g.broker.RaiseAlarm(name, message) }
func (s fleetSite) ClearAlarm(name string)          { s.g.broker.ClearAlarm(name) }
func (s fleetSite) Announce()                       { s.g.publishResult() }

func (s fleetSite) Use(choice fleet.Choice) error {
	return s.g.adopt(choice, (*configs.Config).WithProvenPush)
}

func (s fleetSite) Try(choice fleet.Choice) (problems []fleet.Problem) {
	if err := s.g.adopt(choice, (*configs.Config).WithPush); err != nil {
		for _, p := range problemsOf(err) {
			problems = append(problems, fleet.Problem(p))
		}
	}
	return problems
}

func (s fleetSite) Baseline() (retention string, local fleet.Local) {
	// These fail only once the broker has stopped.
	stats, _ := s.g.broker.Stats(context.Background())
	spools, _ := s.g.broker.SessionIDs(context.Background(), new(bridge.Settings).Spool().ID)
	s.g.changing.Lock()
	defer s.g.changing.Unlock()
	return s.g.Config().Retention(stats.Storage.MaxBytes, spools), s.g.layers.local.AsLocal()
}

func (s fleetSite) Observe(ctx context.Context) (fleet.Health, error) {
	stats, err := s.g.broker.Stats(ctx)
	if err != nil {
		return fleet.Health{}, err
	}
	h := fleet.Health{
		Version: stats.Version, UptimeSeconds: int64(stats.UptimeSeconds), Config: s.g.LastReload().InForce,
		Backlog: fleet.Backlog{Messages: stats.Backlog.Messages, Bytes: stats.Backlog.Bytes, OldestAgeSeconds: int64(stats.Backlog.OldestAgeSeconds)},
		Disk:    fleet.Disk{UsedBytes: stats.Storage.UsedBytes, MaxBytes: stats.Storage.MaxBytes, FreeBytes: stats.Storage.FreeBytes},
		Dropped: stats.Messages.Dropped,
	}
	// QoS 0 that nobody was there to take is no loss to report.
	maps.DeleteFunc(h.Dropped, func(reason string, _ uint64) bool { return reason == edge.DropOffline.String() })
	// Events are made of this, and are kept.
	mask := s.g.mask()
	hide := func(text string) string { return diagnose.Discreet(mask, text) }
	for _, alarm := range s.g.broker.Alarms() {
		h.Alarms = append(h.Alarms, edge.Alarm{Name: diagnose.AlarmName(mask, alarm.Name), Message: hide(diagnose.AlarmText(alarm)), Since: alarm.Since})
	}
	for _, b := range s.g.bridges.Status() {
		h.Bridges.Add(fleet.Part{Name: b.Name, State: string(b.State), Cause: hide(b.Cause)}, b.State == bridge.Up)
		h.BytesThisMonth += b.BytesThisMonth
		h.Backlog.DeadLetters += b.DeadLetters
	}
	for _, port := range s.g.serials.Status() {
		if len(port.Units) == 0 || port.State == serialio.Offline {
			h.Sources.Add(fleet.Part{Name: port.Name, State: string(port.State), Cause: hide(diagnose.WithoutQuotes(port.Cause))}, port.State == serialio.Online)
			continue
		}
		for _, unit := range port.Units {
			h.Sources.Add(fleet.Part{Name: port.Name + "/" + unit.Name, State: string(unit.State), Cause: hide(diagnose.WithoutQuotes(unit.Cause))}, unit.State == serialio.Online)
		}
	}
	return h, nil
}
