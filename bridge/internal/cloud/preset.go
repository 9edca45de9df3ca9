// Package cloud knows what is peculiar to each hosted service.
package cloud

import "time"

// A Preset holds the documented limits and habits of a hosted service. A zero
// field says nothing. Rates are set a tenth under the service's, because a
// cellular link delivers evenly spaced packets in bunches.
type Preset struct {
	Limits Limits
	// ClientID is set by the caller. IoT Hub has it in its topics.
	ClientID string

	MinKeepAlive, MaxKeepAlive time.Duration
	SessionExpiry              time.Duration // the most that may be asked for
	SessionKept                time.Duration // what is granted, until the account's setting is raised
	ReconnectGap               time.Duration // the least time between two CONNECTs
	SubscribeGap               time.Duration // the least time between two SUBSCRIBEs

	// What was kept for a session comes at ReplayRate a second, and within ReplayDelay.
	ReplayRate  float64
	ReplayDelay time.Duration

	hub          bool // has the topics and the login of IoT Hub
	Only311      bool
	NoTryPrivate bool // refuses Mosquitto's bridge bit, or is not known to take it
	NoNoLocal    bool // is not known to honour MQTT 5 subscription options
	NeverEchoes  bool // is not a general broker: what is published never comes back
	NoRetainOn3  bool // hangs up on a retained publish over MQTT 3

	// These select MQTT on the HTTPS port, with a certificate and with a password.
	ALPNOn443, PasswordALPNOn443 string

	DefaultTopic string // takes what an out rule gives no upstream topic
}

// The names of the presets.
const (
	AWSIoT         = "aws-iot"
	AzureEventGrid = "azure-event-grid"
	AzureIoTHub    = "azure-iot-hub"
	HiveMQCloud    = "hivemq-cloud"
	ThingsBoard    = "thingsboard"
)

// Presets is by name.
var Presets = map[string]Preset{
	AWSIoT: {
		Limits: Limits{
			Inflight: 100, Rate: 90, ByteRate: 460 << 10, PacketSize: 128 << 10,
			TopicBytes: 256, TopicLevels: 8, ingestPrefix: "$aws/rules/", retainGap: 1100 * time.Millisecond,
		},
		MinKeepAlive: 30 * time.Second, MaxKeepAlive: 1200 * time.Second,
		SessionExpiry: 7 * 24 * time.Hour, SessionKept: time.Hour, ReconnectGap: time.Second, ReplayRate: 10, ReplayDelay: 2 * time.Second,
		NoTryPrivate: true, NoNoLocal: true, ALPNOn443: "x-amzn-mqtt-ca", PasswordALPNOn443: "mqtt",
	},
	AzureEventGrid: {
		Limits: Limits{
			Inflight: 100, InflightBytes: 64_000, Rate: 900, ByteRate: 900_000, PacketSize: 512 << 10,
			TopicBytes: 256, TopicLevels: 15, retainBytes: 64_000,
		},
		MaxKeepAlive: 1160 * time.Second, SessionExpiry: 8 * time.Hour, SessionKept: time.Hour,
		ReconnectGap: time.Second, SubscribeGap: 250 * time.Millisecond, ReplayDelay: 2 * time.Second,
		NoTryPrivate: true, NoNoLocal: true, NoRetainOn3: true,
	},
	AzureIoTHub: {
		Limits:       Limits{Inflight: 16, Rate: 90, PacketSize: 256 << 10},
		MaxKeepAlive: 1177 * time.Second, ReplayDelay: 2 * time.Second,
		hub: true, Only311: true, NoTryPrivate: true, NeverEchoes: true,
	},
	HiveMQCloud: {
		Limits:       Limits{Inflight: 10, PacketSize: 5_000_000},
		NoTryPrivate: true,
	},
	ThingsBoard: {
		Limits:       Limits{PacketSize: 64 << 10},
		MaxKeepAlive: 9 * time.Minute,
		NoTryPrivate: true, NoNoLocal: true, NeverEchoes: true, DefaultTopic: "v1/devices/me/telemetry",
	},
}
