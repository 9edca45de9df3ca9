package gateway

import (
	"fmt"

	"github.com/limpet-mqtt/limpet/bridge/fleet"
	"github.com/limpet-mqtt/limpet/configs"
)

// layers is what the config in force is made of: the gateway's own, a push in its
// place, and over either the retention that older messages were queued under.
type layers struct {
	local *configs.Config
	// onCopy says that local is the saved copy, not what the files say.
	onCopy bool
	choice fleet.Choice
}

// A pushLoader is one of the ways in which a config loads a push.
type pushLoader func(*configs.Config, *fleet.Push) (*configs.Config, error)

// resolve also returns what was read, whether it fails or not.
func (l layers) resolve(load pushLoader) (*configs.Config, configs.Inputs, error) {
	if l.local.Fleet == nil {
		return l.local, l.local.Inputs, nil
	}
	config := l.local
	if push := l.choice.Push; push != nil {
		var err error
		if config, err = load(l.local, push); err != nil {
			return nil, l.local.Inputs.With(inputsOf(err)), fmt.Errorf("push %d: %w", push.Serial, err)
		}
	}
	return config.Keeping(l.choice.Retention), l.local.Inputs.With(config.Inputs), nil
}

func (l layers) describe(config *configs.Config) fleet.Config {
	about := fleet.Config{Source: "local", Digest: config.Digest(), Held: config.Held}
	if config.Push != nil {
		about.Source, about.Serial = "pushed", config.Push.Serial
	} else if l.onCopy {
		about.Source = "last-good"
	}
	return about
}

// noteIgnoredEdit says so if the gateway's own config has changed under a push.
func (g *Gateway) noteIgnoredEdit(result *configs.ReloadResult) {
	config := g.Config()
	edited := config.IgnoredEdit(g.layers.local)
	if edited == "" {
		g.broker.ClearAlarm("config/local")
		return
	}
	message := fmt.Sprintf("%s was edited, but push %d is in force in its place, so only node_id, storage.dir and [fleet] count; "+
		"run 'limpet fleet revert' to use it, or push again", edited, config.Push.Serial)
	g.broker.RaiseAlarm("config/local", message)
	result.Warnings = append(result.Warnings[:len(result.Warnings):len(result.Warnings)], configs.Problem{Message: message})
}
