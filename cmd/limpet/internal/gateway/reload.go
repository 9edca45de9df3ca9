package gateway

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/configs"
)

// bindRetry is how often an address that could not be bound is tried again.
const bindRetry = 30 * time.Second

// Reload loads the config's files and applies them, wholly or not at all. It
// may be called from any goroutine; reloads take turns.
func (g *Gateway) Reload() configs.ReloadResult {
	g.changing.Lock()
	defer g.changing.Unlock()
	last := g.LastReload()
	result := g.reload(configs.Load(g.source()))
	if !result.OK && slices.Equal(result.Problems, last.Problems) {
		// The alarm was logged when it was raised, but whoever asks now wants an answer.
		g.log.Error("reload refused again", "cause", result.Problems[0].String())
	}
	return result
}

// LastReload returns the latest result, which is also on $SYS/limpet/config.
func (g *Gateway) LastReload() configs.ReloadResult {
	var result configs.ReloadResult
	if last := g.lastReload.Load(); last != nil {
		result = *last
	}
	if agent := g.agent.Load(); agent != nil {
		result.Push = agent.Latest()
	}
	return result
}

// reloadSaved is Reload for files that the watcher has seen come to rest.
func (g *Gateway) reloadSaved(settled configs.Inputs) {
	g.changing.Lock()
	defer g.changing.Unlock()
	next, err := configs.Load(g.source())
	read := inputsOf(err)
	if err == nil {
		read = next.Inputs
	}
	// If they differ, another save has begun, and the watcher will call again.
	if read.Agrees(settled) {
		g.reload(next, err)
	}
}

// source names the file that the gateway started with, so that a system config
// that goes missing is an error and not a return to the defaults.
func (g *Gateway) source() configs.Source {
	source := g.options.Source
	source.File, source.OpenDir = g.Config().Path, g.Config().Storage.Dir
	return source
}

func (g *Gateway) reload(local *configs.Config, refusal error) configs.ReloadResult {
	if g.stopped {
		return configs.ReloadResult{Time: time.Now(), Problems: []configs.Problem{{Message: errStopping.Error()}}}
	}
	notifyReloading()

	var result configs.ReloadResult
	inputs := inputsOf(refusal)
	if refusal == nil {
		result.NeedsRestart = holdBack(g.Config(), local)
		next := layers{local: local, choice: g.layers.choice}
		var config *configs.Config
		config, inputs, refusal = next.resolve((*configs.Config).WithPush)
		if refusal == nil {
			result.Warnings = config.Warnings
			result.Changes, refusal = g.apply(config)
		}
		if refusal == nil {
			g.layers = next
		}
	}
	if refusal == nil {
		g.log.Info("config reloaded", "changes", summary(result.Changes))
	} else {
		changes, access := g.applyAccess()
		inputs = inputs.With(access)
		result = configs.ReloadResult{Problems: problemsOf(refusal), Changes: changes, NeedsRestart: g.LastReload().NeedsRestart}
		if len(changes) > 0 {
			g.log.Info("access files reloaded", "changes", summary(changes))
		}
	}
	notifyReady(refusal != nil)
	return g.conclude(result, refusal, inputs)
}

// conclude makes a result known, and arranges for the next reload.
func (g *Gateway) conclude(result configs.ReloadResult, refusal error, inputs configs.Inputs) configs.ReloadResult {
	config := g.Config()
	result.Time, result.File, result.OK, result.OnLastGood = time.Now(), config.Path, refusal == nil, g.layers.onCopy
	result.InForce = g.layers.describe(config)
	g.noteIgnoredEdit(&result)
	g.logNews(result)
	g.cancelRetry()
	switch {
	case refusal == nil:
		g.broker.ClearAlarm("config")
		if err := g.layers.local.SaveAsLastGood(g.options.Source); err != nil {
			g.log.Warn("the next start may fail if the config breaks", "cause", err)
		}
	case g.layers.onCopy && config.Push == nil:
		g.broker.RaiseAlarm("config", "running on the last config that worked, because the files are refused: "+refusal.Error())
	default:
		g.broker.RaiseAlarm("config", "reload refused, so the running config stays: "+refusal.Error())
	}
	if errors.As(refusal, new(bindError)) {
		g.retry = time.AfterFunc(bindRetry, func() { g.reloadSaved(inputs) })
	}
	g.watcher.Watch(inputs)
	g.lastReload.Store(&result)
	if agent := g.agent.Load(); agent != nil {
		agent.Start()
	}
	g.publishResult()
	return g.LastReload()
}

func (g *Gateway) publishResult() { g.broker.SetStatus("config", toJSON(g.LastReload())) }

// logNews logs what the previous result did not say already.
func (g *Gateway) logNews(result configs.ReloadResult) {
	last := g.LastReload()
	for _, w := range result.Warnings {
		if !slices.ContainsFunc(last.Warnings, func(old configs.Problem) bool { return old.Message == w.Message }) {
			g.log.Warn(w.String())
		}
	}
	if len(result.NeedsRestart) > 0 && !slices.Equal(result.NeedsRestart, last.NeedsRestart) {
		g.log.Warn("a change needs a restart", "changes", summary(result.NeedsRestart))
	}
}

func (g *Gateway) cancelRetry() {
	if g.retry != nil {
		g.retry.Stop()
	}
}

func summary(changes []string) string {
	if len(changes) == 0 {
		return "none"
	}
	return strings.Join(changes, "; ")
}
