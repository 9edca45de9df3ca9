package serialio

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/printable"
	"github.com/limpet-mqtt/limpet/edge/telemetry"
	"github.com/limpet-mqtt/limpet/serialio/internal/format"
	"github.com/limpet-mqtt/limpet/serialio/internal/tty"
	"github.com/limpet-mqtt/limpet/serialio/internal/wire"
)

// Probe finds the settings for an unknown device.
type Probe struct {
	// Path is a serial port, or an address such as tcp://192.168.1.50.
	Path string
	// Bauds are the rates to try. By default they are the usual ones, without
	// 1200, at which some boards drop into their boot loader.
	Bauds []int
	// Listen is how long it listens at a rate that shows no promise.
	Listen time.Duration
	// ModbusUnit, if set, is asked for a register. Ask sends the requests of IEC 62056-21
	// and of the Profiles. Without either, nothing is sent to a serial port.
	ModbusUnit *byte
	Ask        bool
	// Profiles are the ports that profiles describe.
	Profiles []Settings
	// Progress is told the outcome at each rate.
	Progress func(Trial)
}

// Trial is what arrived at one setting.
type Trial struct {
	Baud int    `json:"baud"`
	Line string `json:"line"`
	// Asked says whose request was sent, if any.
	Asked string `json:"asked,omitempty"`
	Bytes int    `json:"bytes"`
	// Sample holds the last few lines, made printable.
	Sample []string `json:"sample,omitempty"`
	// Format is empty if none fits.
	Format  string `json:"format,omitempty"`
	Profile string `json:"profile,omitempty"`
	// Example is a reading as it would be published.
	Example string `json:"example,omitempty"`
	// Config is a block for the config file, if Format is set.
	Config string `json:"config,omitempty"`
	// Doubtful says that noise could have looked the same.
	Doubtful bool `json:"doubtful,omitempty"`
}

const (
	captureBytesMax = 32 << 10
	// readingsEnough ends the listening early.
	readingsEnough = 5
)

// An attempt is one way to find out, at one setting of the line.
type attempt struct {
	line tty.Line
	try  func(context.Context, wire.Wire) (Trial, error)
}

// Run returns the best trial, or nil if no format fitted at any rate. It keeps
// a serial port open throughout, so that a board is reset once at most.
func (p Probe) Run(ctx context.Context) (*Trial, error) {
	if wire.IsAddress(p.Path) {
		return p.runRemote(ctx)
	}
	attempts := p.attempts()
	device, err := tty.Open(p.Path, attempts[0].line)
	if err != nil {
		return nil, err
	}
	defer device.Close()
	return p.best(ctx, device, attempts)
}

func (p Probe) best(ctx context.Context, w wire.Wire, attempts []attempt) (best *Trial, err error) {
	for i, a := range attempts {
		if device, isLocal := w.(*tty.Device); isLocal && i > 0 && device.SetLine(a.line) != nil {
			continue // The driver lacks this rate.
		}
		trial, err := a.try(ctx, w)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", p.Path, err)
		}
		p.Progress(trial)
		switch {
		case trial.Format != "" && !trial.Doubtful:
			return &trial, nil
		case trial.Format != "" && best == nil:
			best = &trial
		}
	}
	return best, nil
}

func (p Probe) attempts() (all []attempt) {
	if p.Ask {
		return p.questions()
	}
	bauds, settings := p.Bauds, []string{"8N1"}
	if len(bauds) == 0 {
		bauds = []int{9600, 115200, 19200, 57600, 38400, 4800, 2400, 74880, 230400}
	}
	if p.ModbusUnit != nil {
		settings = []string{"8N1", "8E1", "8N2", "8O1"}
	}
	for _, setting := range settings {
		for _, baud := range bauds {
			line, _ := tty.ParseLine(baud, setting) // The settings are constants.
			all = append(all, attempt{line, func(ctx context.Context, w wire.Wire) (Trial, error) {
				if p.ModbusUnit != nil {
					return p.askUnit(ctx, busOn(w, line), p.newTrial(line), *p.ModbusUnit)
				}
				return p.listen(ctx, w, line)
			}})
		}
	}
	return all
}

func (p Probe) newTrial(line tty.Line) Trial {
	if wire.IsAddress(p.Path) {
		return Trial{}
	}
	return Trial{Baud: line.Baud, Line: line.String()}
}

func (p Probe) knownPlans() (plans []*plan) {
	for _, s := range p.Profiles {
		s.Name, s.Port = "sensor", p.Path
		plans = append(plans, compile(s, func(string, string) {})) // The profiles are tested.
	}
	return plans
}

func (p Probe) listen(ctx context.Context, w wire.Wire, line tty.Line) (Trial, error) {
	var capture format.Capture
	known := p.knownPlans()
	isClear := func() bool {
		_, g := guess(capture, known)
		return g != nil && !g.Format.Raw && g.Readings >= readingsEnough
	}
	err := record(ctx, w, line, &capture, p.Listen, isClear)
	// A few plain lines show that the rate is right, but may be only a banner.
	if _, g := guess(capture, known); err == nil && g != nil && g.Format.Raw && g.Readings < readingsEnough {
		err = record(ctx, w, line, &capture, 2*p.Listen, isClear)
	}
	if _, hungUp := errors.AsType[*wire.Problem](err); hungUp {
		err = nil // What came before counts.
	}
	return p.judge(capture, line, known), err
}

// guess prefers a profile, which knows what the values mean.
func guess(capture format.Capture, known []*plan) (*plan, *format.Guess) {
	for _, k := range known {
		if k.request != nil {
			continue
		}
		if g := capture.Fits(k.format, k.formatOptions(func(string, string) {})); g != nil {
			return k, g
		}
	}
	return nil, capture.Guess()
}

// record adds to capture for that long, or until done.
func record(ctx context.Context, w wire.Wire, line tty.Line, capture *format.Capture, limit time.Duration, done func() bool) error {
	buf := make([]byte, tty.BufferBytes)
	judged, news := time.Now(), false
	for end := time.Now().Add(limit); time.Now().Before(end) && len(capture.Data) < captureBytesMax; {
		n, err := w.Read(ctx, buf, line.QuietTime())
		if err != nil {
			return err
		}
		capture.Data = append(capture.Data, buf[:n]...)
		capture.AfterSilence = capture.AfterSilence || len(capture.Data) == 0
		if news = news || n > 0; news && time.Since(judged) > 5*line.QuietTime() {
			if done() {
				return nil
			}
			judged, news = time.Now(), false
		}
	}
	done()
	return nil
}

func (p Probe) judge(capture format.Capture, line tty.Line, known []*plan) Trial {
	trial := p.newTrial(line)
	trial.Bytes = len(capture.Data)
	if text, setting := withoutParity(capture.Data); text != nil && trial.Line != "" {
		capture.Data, trial.Line = text, setting
	}
	trial.Sample = lastLines(capture.Data)
	switch profile, g := guess(capture, known); {
	case profile != nil:
		p.recognise(&trial, profile, g)
	case g != nil:
		trial.Format, trial.Example, trial.Doubtful = g.Format.Name, printable.Prefix(g.Example, sampleBytes), g.Weak
		if trial.Config = p.config(trial) + optionsTOML(g.Options); g.Format.ModeC {
			trial.Config += "poll_interval = \"never\" # it sends unasked\n"
		}
	}
	return trial
}

func (p Probe) recognise(trial *Trial, profile *plan, g *format.Guess) {
	trial.Format, trial.Profile, trial.Example = profile.Format, profile.Profile, printable.Prefix(g.Example, sampleBytes)
	trial.Config = p.config(*trial) + fmt.Sprintf("profile = %q\n", profile.Profile)
}

// withoutParity recognises seven-bit text read as 8N1, where each byte's top
// bit is the parity bit. The first bytes may be from before the rate was set.
func withoutParity(data []byte) (text []byte, setting string) {
	const settling = 4
	if len(data) < 8*settling || !slices.ContainsFunc(data[settling:], func(b byte) bool { return b >= 0x80 }) {
		return nil, ""
	}
	parity := bits.OnesCount8(data[settling]) % 2
	for i, b := range data {
		if i >= settling && bits.OnesCount8(b)%2 != parity {
			return nil, ""
		}
		text = append(text, b&0x7F)
	}
	if !bytes.ContainsAny(text, "\r\n") {
		return nil, ""
	}
	return text, [...]string{"7E1", "7O1"}[parity]
}

func lastLines(data []byte) (sample []string) {
	const count, width = 4, 100
	lines := bytes.FieldsFunc(data, func(r rune) bool { return r == '\r' || r == '\n' })
	if len(lines) > 1 && !bytes.ContainsAny(data[len(data)-1:], "\r\n") {
		lines = lines[:len(lines)-1]
	}
	for _, line := range lines[max(0, len(lines)-count):] {
		sample = append(sample, printable.Prefix(line, width))
	}
	return sample
}

func (p Probe) config(t Trial) string {
	name := "sensor"
	if t.Format == modbusFormat {
		name = "bus"
	}
	place := "port = " + quoteTOML(p.Path) + "\n"
	if t.Baud != 0 {
		place = fmt.Sprintf("port = %s\nbaud = %d\nline = %q\n", quoteTOML(stableName(p.Path)), t.Baud, t.Line)
	}
	return fmt.Sprintf("[[serial]]\nname = %q\n%sformat = %q\n", name, place, t.Format)
}

func optionsTOML(o format.Options) (text string) {
	if o.Columns != nil {
		quoted := make([]string, len(o.Columns))
		for i, name := range o.Columns {
			quoted[i] = quoteTOML(name)
		}
		text += "columns = [" + strings.Join(quoted, ", ") + "]\n"
	}
	if o.Separator != "" {
		text += "separator = " + quoteTOML(o.Separator) + "\n"
	}
	if o.DecimalComma {
		text += "decimal_comma = true\n"
	}
	return text
}

// quoteTOML also keeps a device's text from naming an environment variable.
func quoteTOML(text string) string {
	return strings.ReplaceAll(string(telemetry.String(shown(text)).AppendJSON(nil)), "${", "$${")
}
