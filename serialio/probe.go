package serialio

import (
	"bytes"
	"context"
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/printable"
	"github.com/limpet-mqtt/limpet/edge/telemetry"
	"github.com/limpet-mqtt/limpet/serialio/internal/format"
	"github.com/limpet-mqtt/limpet/serialio/internal/modbus"
	"github.com/limpet-mqtt/limpet/serialio/internal/tty"
)

// Probe finds the settings for an unknown device.
type Probe struct {
	Path string
	// Bauds are the rates to try. By default they are the usual ones, without
	// 1200, at which some boards drop into their boot loader.
	Bauds []int
	// Listen is how long it listens at a rate that shows no promise.
	Listen time.Duration
	// ModbusUnit, if not 0, is asked for a register. Otherwise nothing is sent.
	ModbusUnit byte
	// Progress is told the outcome at each rate.
	Progress func(Trial)
}

// Trial is what arrived at one setting.
type Trial struct {
	Baud  int    `json:"baud"`
	Line  string `json:"line"`
	Bytes int    `json:"bytes"`
	// Sample holds the last few lines, made printable.
	Sample []string `json:"sample,omitempty"`
	// Format is empty if none fits.
	Format string `json:"format,omitempty"`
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

// Run returns the best trial, or nil if no format fitted at any rate. It keeps
// the port open throughout, so that a board is reset once at most.
func (p Probe) Run(ctx context.Context) (best *Trial, err error) {
	lines := p.lines()
	device, err := tty.Open(p.Path, lines[0])
	if err != nil {
		return nil, err
	}
	defer device.Close()
	try := p.listen
	if p.ModbusUnit != 0 {
		try = p.ask
	}
	for i, line := range lines {
		if i > 0 && device.SetLine(line) != nil {
			continue // The driver lacks this rate.
		}
		trial, err := try(ctx, device, line)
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

func (p Probe) lines() (lines []tty.Line) {
	bauds, settings := p.Bauds, []string{"8N1"}
	if len(bauds) == 0 {
		bauds = []int{9600, 115200, 19200, 57600, 38400, 4800, 2400, 74880, 230400}
	}
	if p.ModbusUnit != 0 {
		settings = []string{"8N1", "8E1", "8N2", "8O1"}
	}
	for _, setting := range settings {
		for _, baud := range bauds {
			line, _ := tty.ParseLine(baud, setting) // The settings are constants.
			lines = append(lines, line)
		}
	}
	return lines
}

func (p Probe) listen(ctx context.Context, device *tty.Device, line tty.Line) (Trial, error) {
	var capture format.Capture
	err := record(ctx, device, line, &capture, p.Listen)
	// A few plain lines show that the rate is right, but may be only a banner.
	if g := capture.Guess(); err == nil && g != nil && g.Format.Raw && g.Readings < readingsEnough {
		err = record(ctx, device, line, &capture, 2*p.Listen)
	}
	return p.judge(capture, line), err
}

// record adds to capture for that long, or until its format is clear.
func record(ctx context.Context, device *tty.Device, line tty.Line, capture *format.Capture, limit time.Duration) error {
	buf := make([]byte, tty.BufferBytes)
	guessed := time.Now()
	for end := time.Now().Add(limit); time.Now().Before(end) && len(capture.Data) < captureBytesMax; {
		n, err := device.Read(ctx, buf, line.QuietTime())
		if err != nil {
			return err
		}
		capture.Data = append(capture.Data, buf[:n]...)
		capture.AfterSilence = capture.AfterSilence || len(capture.Data) == 0
		if n > 0 && time.Since(guessed) > 5*line.QuietTime() {
			if g := capture.Guess(); g != nil && !g.Format.Raw && g.Readings >= readingsEnough {
				break
			}
			guessed = time.Now()
		}
	}
	return nil
}

func (p Probe) judge(capture format.Capture, line tty.Line) Trial {
	trial := Trial{Baud: line.Baud, Line: line.String(), Bytes: len(capture.Data)}
	if text, setting := withoutParity(capture.Data); text != nil {
		capture.Data, trial.Line = text, setting
	}
	trial.Sample = lastLines(capture.Data)
	if g := capture.Guess(); g != nil {
		trial.Format, trial.Example, trial.Doubtful = g.Format.Name, printable.Prefix(g.Example, sampleBytes), g.Weak
		trial.Config = p.config(trial) + optionsTOML(g.Options)
	}
	return trial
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

func (p Probe) ask(ctx context.Context, device *tty.Device, line tty.Line) (Trial, error) {
	timing := modbus.Timing{Char: line.CharTime(), Gap: line.QuietTime(), Timeout: p.Listen}
	answered, other, err := modbus.Ping(ctx, device, timing, p.ModbusUnit)
	trial := Trial{Baud: line.Baud, Line: line.String(), Bytes: len(other), Sample: lastLines(other)}
	if answered {
		trial.Format = modbusFormat
		trial.Config = p.config(trial) + fmt.Sprintf(`
[[serial.device]]
name = "device"
unit_id = %d

# Take the points from the device's manual.
[[serial.device.point]]
name = "first"
table = "holding"
address = 0
`, p.ModbusUnit)
	}
	return trial, err
}

func (p Probe) config(t Trial) string {
	name := "sensor"
	if t.Format == modbusFormat {
		name = "bus"
	}
	return fmt.Sprintf("[[serial]]\nname = %q\nport = %s\nbaud = %d\nline = %q\nformat = %q\n",
		name, quoteTOML(stableName(p.Path)), t.Baud, t.Line, t.Format)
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
