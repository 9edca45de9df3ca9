package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

const (
	chargerTopic = "sensors/charger"
	meterTopic   = "sensors/meter"
	// meterEvery is how many of the charger's readings there are to one of the meter's.
	meterEvery = 10
)

// solarSite makes the readings of a Victron charger and a Modbus energy meter, as
// the serial formats publish them. It is always day, with passing clouds, and
// every measurement has noise in its last digit.
type solarSite struct {
	random         *rand.Rand
	sun, load      float64 // watts
	yield, energy  float64 // kWh
	peak, gridVolt float64
}

func newSolarSite() *solarSite {
	return &solarSite{random: rand.New(rand.NewPCG(3, 4)), sun: 180, load: 420, yield: 1234.5, energy: 4210.5, gridVolt: 230}
}

// read returns the topics and payloads of the nth round, which is at that time.
func (s *solarSite) read(n int, every time.Duration, at time.Time) (readings [][2]string) {
	noise := func(size float64) float64 { return size * s.random.NormFloat64() }
	stamp := func() string { // a USB serial adapter hands bytes over every 16 ms
		return at.Add(time.Duration(s.random.IntN(16)) * time.Millisecond).UTC().Format("2006-01-02T15:04:05.000Z")
	}
	tens := func(x float64) float64 { return 10 * math.Round(x/10) }
	for range every / time.Second {
		s.sun += (180-s.sun)/300 + noise(2)
		s.peak, s.yield = max(s.peak, s.sun), s.yield+s.sun/3.6e6
		s.load += (420-s.load)/300 + noise(5)
		s.gridVolt += (230-s.gridVolt)/300 + noise(0.1)
		s.energy += s.load / 3.6e6
	}
	battery := 13200 + 1.2*s.sun + noise(6)
	readings = append(readings, [2]string{chargerTopic, fmt.Sprintf(
		`{"PID":"0xA053","FW":"159","SER#":"HQ2132QY2KR","V":%.0f,"I":%.0f,"VPV":%.0f,"PPV":%.0f,"CS":3,"MPPT":2,"OR":"0x00000000","ERR":0,`+
			`"LOAD":"ON","IL":300,"H19":%.0f,"H20":%.0f,"H21":%.0f,"H22":87,"H23":243,"HSDS":112,"captured_at":%q}`,
		tens(battery), tens(0.97e6*s.sun/battery), tens(36500+noise(120)), s.sun, 100*s.yield, 100*(s.yield-1234), s.peak, stamp())})
	if n%meterEvery != 0 {
		return readings
	}
	factor := 0.95 + noise(0.005)
	return append(readings, [2]string{meterTopic, fmt.Sprintf(
		`{"voltage":%.1f,"current":%.2f,"power":%.1f,"power_factor":%.3f,"frequency":%.2f,"energy_import":%.3f,"captured_at":%q}`,
		s.gridVolt, s.load/s.gridVolt/factor, s.load, factor, 50+noise(0.02), s.energy, stamp())})
}
