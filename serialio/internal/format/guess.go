package format

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// Capture is what a device sent for a while.
type Capture struct {
	Data []byte
	// AfterSilence says that Data starts at the start of a frame.
	AfterSilence bool
}

// Guess is a format that makes sense of a Capture.
type Guess struct {
	Format   *Format
	Options  Options
	Readings int
	// Example is the last reading, as it would be published.
	Example []byte
	// Weak says that rubbish, as from a wrong baud rate, could look like this.
	Weak bool

	rejects int
	last    telemetry.Reading
	lengths []int
}

// Reading implements Sink.
func (g *Guess) Reading(r telemetry.Reading, _ []byte) {
	g.Readings++
	g.last, g.lengths = r, append(g.lengths, len(r.Raw))
	if g.Example = bytes.Clone(r.Raw); r.Raw == nil {
		g.Example = telemetry.AppendObject(nil, r.Fields)
	}
}

// Reject implements Sink. What comes before the first reading may be a banner.
func (g *Guess) Reject([]byte, error) {
	if g.Readings > 0 {
		g.rejects++
	}
}

func (g *Guess) fits() bool { return g.Readings > 2*g.rejects }

func (c Capture) try(f *Format, o Options) *Guess {
	g := &Guess{Format: f, Options: o}
	o.MaxLength = len(c.Data) + 1
	d, err := f.NewDecoder(o)
	if err != nil {
		return g
	}
	if c.AfterSilence {
		d.Silence(g)
	}
	d.Feed(c.Data, time.Time{}, g)
	if f.framing != lineFraming {
		d.Silence(g)
	}
	return g
}

// Guess returns the most telling format that fits, or nil.
func (c Capture) Guess() *Guess {
	for _, f := range []*Format{&nmeaFormat, &veDirectFormat, &smlFormat} {
		if g := c.try(f, Options{}); g.Readings > 0 {
			return g
		}
	}
	if g := c.try(&dsmrFormat, Options{}); g.Readings > 0 {
		if slices.ContainsFunc(g.last.Fields, isDSMRsOwn) {
			return g
		}
		return c.try(&iecFormat, Options{})
	}
	if lines := c.try(&linesFormat, Options{}); lines.fits() && c.endsInText() {
		return c.guessText(lines)
	}
	for _, f := range []*Format{&cobsFormat, &slipFormat} {
		g := c.try(f, Options{})
		slices.Sort(g.lengths)
		if g.Readings >= 3 && g.rejects == 0 && len(slices.Compact(g.lengths))*2 <= g.Readings {
			g.Weak = true
			return g
		}
	}
	return nil
}

func isDSMRsOwn(f telemetry.Field) bool { return listed(" version version_be time tariff ", f.Name) }

// Fits returns what a given format makes of the capture, or nil if that is not mostly readings.
func (c Capture) Fits(f *Format, o Options) *Guess {
	if g := c.try(f, o); g.fits() {
		return g
	}
	return nil
}

// endsInText looks past the noise that a board makes as it starts.
func (c Capture) endsInText() bool {
	line := bytes.TrimRight(c.Data, "\r\n")
	for range 2 {
		line = line[:max(0, bytes.LastIndexAny(line, "\r\n"))]
	}
	end := c.Data[max(len(line), len(c.Data)/2):]
	return noiseBytes(end)*20 <= len(end)
}

func (c Capture) guessText(lines *Guess) *Guess {
	lines.Weak = lines.Readings < 2
	candidates := []*Guess{
		c.try(&jsonFormat, Options{}),
		c.try(&kvFormat, Options{}),
		c.try(&kvFormat, Options{DecimalComma: true}),
		c.guessCSV(string(lines.Example), ""),
		c.guessCSV(string(lines.Example), " "),
	}
	for _, g := range candidates {
		hasNumber := slices.ContainsFunc(g.last.Fields, func(f telemetry.Field) bool { return f.Kind == telemetry.Number })
		if g.fits() && (hasNumber || g.Format == &jsonFormat) {
			return g
		}
	}
	return lines
}

// guessCSV lists the columns even if the device named them, since it may not do so again.
func (c Capture) guessCSV(line, separator string) *Guess {
	row, _ := splitRow(line, (&csv{separator: separator}).separatorOf(line))
	if row = withoutEmptyEnd(row); len(row) < 2 {
		return &Guess{}
	}
	o := Options{Separator: separator}
	for _, f := range c.try(&csvFormat, o).last.Fields {
		o.Columns = append(o.Columns, f.Name)
	}
	for len(o.Columns) < len(row) {
		o.Columns = append(o.Columns, fmt.Sprintf("value%d", len(o.Columns)+1))
	}
	g := c.try(&csvFormat, o)
	if separator == " " && slices.ContainsFunc(g.last.Fields, func(f telemetry.Field) bool { return f.Kind == telemetry.Text }) {
		return &Guess{} // It is a sentence with a number in it.
	}
	return g
}
