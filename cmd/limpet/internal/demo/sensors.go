package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
)

// A model is a kind of device: what it prints, and how often.
type model struct {
	name, format string
	interval     time.Duration
	reading      func(now time.Time) string
}

var models = []model{
	{"weather", "kv", time.Second, weatherReading},
	{"gps", "nmea", time.Second, gpsReading},
	{"pump", "json", time.Second / 8, pumpReading},
}

// wave goes from -1 to 1 and back once in each period.
func wave(now time.Time, period time.Duration) float64 {
	return math.Sin(2 * math.Pi * float64(now.UnixNano()%int64(period)) / float64(period))
}

func weatherReading(now time.Time) string {
	return fmt.Sprintf("temperature=%.1f°C humidity=%.0f%%", 18+4*wave(now, 5*time.Minute), 60-15*wave(now, 7*time.Minute))
}

func pumpReading(now time.Time) string {
	return fmt.Sprintf(`{"flow":%.1f,"pressure":%.2f}`, 42+6*wave(now, 20*time.Second), 3.1+0.2*wave(now, 3*time.Second))
}

// gpsReading is from a buoy that drifts about its mooring.
func gpsReading(now time.Time) string {
	sentence := fmt.Sprintf("GPGGA,%s,50%07.4f,N,004%07.4f,W,1,09,0.9,1.2,M,51.0,M,,",
		now.UTC().Format("150405.00"), 15+0.02*wave(now, 2*time.Minute), 13+0.03*wave(now, 3*time.Minute))
	var checksum byte
	for i := range len(sentence) {
		checksum ^= sentence[i]
	}
	return fmt.Sprintf("$%s*%02X", sentence, checksum)
}

// A sensor is a device at the far end of a pseudo-terminal.
type sensor struct {
	model
	path     string // of the gateway's end, by a name that says what it is
	wire     *os.File
	readings atomic.Int64
}

func plugIn(m model, dir string) (*sensor, error) {
	wire, port, err := openPTY()
	if err != nil {
		return nil, err
	}
	s := &sensor{model: m, path: filepath.Join(dir, "tty-"+m.name), wire: wire}
	if err := os.Symlink(port, s.path); err != nil {
		return nil, errors.Join(err, s.unplug())
	}
	return s, nil
}

// run prints readings until ctx ends or the sensor is unplugged.
func (s *sensor) run(ctx context.Context) {
	// Like a board that is reset by the opening of its port, it starts with silence.
	for pause := time.Second; ; pause = s.interval {
		select {
		case <-ctx.Done():
			return
		case now := <-time.After(pause):
			if _, err := io.WriteString(s.wire, s.reading(now)+"\r\n"); errors.Is(err, os.ErrClosed) {
				return
			}
			s.readings.Add(1)
		}
	}
}

func (s *sensor) unplug() error { return s.wire.Close() }
