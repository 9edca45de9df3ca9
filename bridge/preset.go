package bridge

import (
	"strings"
	"time"
)

// A preset holds the documented limits and habits of a hosted service. A zero
// field says nothing. Rates are set a tenth under the service's, because a
// cellular link delivers evenly spaced packets in bunches.
type preset struct {
	name   string
	limits limits

	minKeepAlive, maxKeepAlive time.Duration
	sessionExpiry              time.Duration
	reconnectGap               time.Duration // the least time between two CONNECTs
	subscribeGap               time.Duration // the least time between two SUBSCRIBEs

	only311      bool
	noTryPrivate bool // refuses Mosquitto's bridge bit, or is not known to take it
	noNoLocal    bool // is not known to honour MQTT 5 subscription options
	neverEchoes  bool // is not a general broker: what is published never comes back
	noRetainOn3  bool // hangs up on a retained publish over MQTT 3

	alpnOn443    string // selects MQTT on the HTTPS port
	defaultTopic string // takes what an out rule gives no upstream topic
}

const (
	awsIoT         = "aws-iot"
	azureEventGrid = "azure-event-grid"
	azureIoTHub    = "azure-iot-hub"
	hiveMQCloud    = "hivemq-cloud"
	thingsBoard    = "thingsboard"
)

var presets = [...]preset{
	{
		name: awsIoT,
		limits: limits{
			inflight: 100, rate: 90, byteRate: 460 << 10, packetSize: 128 << 10,
			topicBytes: 256, topicLevels: 8, ingestPrefix: "$aws/rules/",
		},
		minKeepAlive: 30 * time.Second, maxKeepAlive: 1200 * time.Second,
		sessionExpiry: 7 * 24 * time.Hour, reconnectGap: time.Second,
		noTryPrivate: true, noNoLocal: true, alpnOn443: "x-amzn-mqtt-ca",
	},
	{
		name: azureEventGrid,
		limits: limits{
			inflight: 100, inflightBytes: 64_000, rate: 900, byteRate: 900_000, packetSize: 512 << 10,
			topicBytes: 256, topicLevels: 8, retainBytes: 64_000,
		},
		maxKeepAlive: 1160 * time.Second, sessionExpiry: 8 * time.Hour, subscribeGap: 250 * time.Millisecond,
		noTryPrivate: true, noNoLocal: true, noRetainOn3: true,
	},
	{
		name:         azureIoTHub,
		limits:       limits{inflight: 16, rate: 90, packetSize: 256 << 10},
		maxKeepAlive: 1177 * time.Second,
		only311:      true, noTryPrivate: true, neverEchoes: true,
	},
	{
		name:         hiveMQCloud,
		limits:       limits{inflight: 10, packetSize: 5_000_000},
		noTryPrivate: true,
	},
	{
		name:         thingsBoard,
		limits:       limits{packetSize: 64 << 10},
		maxKeepAlive: 9 * time.Minute,
		noTryPrivate: true, noNoLocal: true, neverEchoes: true, defaultTopic: "v1/devices/me/telemetry",
	},
}

// findPreset returns the empty preset for the empty name.
func findPreset(name string) (preset, bool) {
	for i := range presets {
		if presets[i].name == name {
			return presets[i], true
		}
	}
	return preset{}, name == ""
}

func presetNames() string {
	names := make([]string, len(presets))
	for i := range presets {
		names[i] = presets[i].name
	}
	return strings.Join(names, ", ")
}
