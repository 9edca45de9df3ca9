package load

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

// A reading is this head, with its digits filled in, and then a tail of values
// that was generated beforehand.
const (
	readingBytes = 200
	readingHead  = `{"device":"sensor-000","seq":100000000,`
	sensorAt     = len(`{"device":"sensor-`)
	sensorDigits = 3
	seqAt        = len(`{"device":"sensor-000","seq":1`)
	seqDigits    = 8
	tailBytes    = readingBytes - len(readingHead)

	// There are 10 MB of tails, and each sensor walks through them from a place
	// of its own, so a compressor with a gateway's memory never sees one twice.
	tailCount    = 1 << 16
	sensorsApart = tailCount/16 + 1
)

// readingID is which sensor sent a reading, and how many it had sent before.
type readingID struct{ sensor, seq int }

var tails = sync.OnceValue(func() []byte {
	random := rand.New(rand.NewPCG(1, 2))
	between := func(low, high float64) float64 { return low + (high-low)*random.Float64() }
	all := make([]byte, 0, tailCount*tailBytes)
	clock := time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)
	for range tailCount {
		clock = clock.Add(time.Duration(between(0.9, 1.1) * float64(time.Second)))
		all = fmt.Appendf(all,
			`"time":%q,"temperature":%.2f,"humidity":%.1f,"pressure":%.2f,"co2":%.0f,"battery":%.2f,"rssi":%.0f,"status":"ok","firmware":"v2.14.10"}`,
			clock.Format("2006-01-02T15:04:05.000Z"), between(15, 30), between(30, 70),
			between(1000, 1030), between(400, 999), between(3, 4.2), between(-95, -40))
	}
	return all
})

// Reading returns the first sensor's nth payload.
func Reading(n int) []byte { return appendReading(nil, readingID{seq: n}) }

func (id readingID) tail() []byte {
	return tails()[(id.sensor*sensorsApart+id.seq)%tailCount*tailBytes:][:tailBytes]
}

func appendReading(dst []byte, id readingID) []byte {
	dst = append(append(dst, readingHead...), id.tail()...)
	reading := dst[len(dst)-readingBytes:]
	putDigits(reading[sensorAt:][:sensorDigits], id.sensor)
	putDigits(reading[seqAt:][:seqDigits], id.seq)
	return dst
}

// checkReading identifies a reading, and checks that its values are the ones sent.
func checkReading(payload []byte) (readingID, error) {
	if len(payload) == readingBytes {
		id := readingID{sensor: digits(payload[sensorAt:][:sensorDigits]), seq: digits(payload[seqAt:][:seqDigits])}
		if isHead(payload) && bytes.Equal(payload[len(readingHead):], id.tail()) {
			return id, nil
		}
	}
	return readingID{}, fmt.Errorf("a payload arrived damaged: %q", payload)
}

// isHead checks all of a reading's head but its digits.
func isHead(payload []byte) bool {
	const sensorEnd, seqEnd = sensorAt + sensorDigits, seqAt + seqDigits
	return string(payload[:sensorAt]) == readingHead[:sensorAt] &&
		string(payload[sensorEnd:seqAt]) == readingHead[sensorEnd:seqAt] &&
		string(payload[seqEnd:len(readingHead)]) == readingHead[seqEnd:]
}

func putDigits(field []byte, n int) {
	for i := len(field) - 1; n > 0; i, n = i-1, n/10 {
		field[i] = '0' + byte(n%10)
	}
}

func digits(field []byte) (n int) {
	for _, digit := range field {
		n = n*10 + int(digit&0x0f)
	}
	return n
}
