package core

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// Never is the duration of something that does not expire.
const Never time.Duration = math.MaxInt64

const (
	// Unlimited is the size of something that has no limit of its own.
	Unlimited = math.MaxInt64
	// Auto is a size that follows the machine.
	Auto = store.Auto
)

// Settings is all that can be configured about a Broker. Everything but
// Storage.Dir may change while it runs.
type Settings struct {
	NodeID   string
	Storage  StorageSettings
	Sessions SessionSettings
	Topics   []TopicRule
	Limits   Limits
	// Authenticators decides who may connect, by Peer.Listener. A listener without a
	// authenticator admits nobody.
	Authenticators map[string]Authenticator
}

// StorageSettings says where and how eagerly data reaches the disk.
type StorageSettings struct {
	Dir           string        `config:"dir,path"`
	Durability    Durability    `config:"durability"`
	CommitDelay   time.Duration `config:"commit_delay"`
	FlushInterval time.Duration `config:"flush_interval"`
	Timeout       time.Duration `config:"timeout"`
	MaxSize       int64         `config:"max_size,size,auto"`
	MinFree       int64         `config:"min_free,size"`
	// Volatile says that Dir is in memory, so that nothing there survives a reboot.
	Volatile bool
}

// SessionSettings bounds what a session may keep.
type SessionSettings struct {
	MaxExpiry      time.Duration `config:"max_expiry,never"`
	MaxInflight    int           `config:"max_inflight"`
	MaxQueuedBytes int64         `config:"max_queued_bytes,size,unlimited"`
	WhenFull       WhenFull      `config:"when_full"`
	QueueQoS0      bool          `config:"queue_qos0"`
	Profiles       []Profile     `config:"profile"`
}

// Profile overrides SessionSettings for the sessions that it matches. A zero
// field overrides nothing.
type Profile struct {
	User string `config:"user"`
	// ClientID is a pattern in which * stands for any run of characters.
	ClientID       string        `config:"client_id"`
	Type           Kind          `config:"type"`
	Durability     Durability    `config:"durability"`
	MaxExpiry      time.Duration `config:"max_expiry,never"`
	MaxInflight    int           `config:"max_inflight"`
	MaxQueuedBytes int64         `config:"max_queued_bytes,size,unlimited"`
	WhenFull       WhenFull      `config:"when_full"`
	QueueQoS0      *bool         `config:"queue_qos0"`
}

// TopicRule overrides how messages on matching topics are kept.
type TopicRule struct {
	Filter     string        `config:"filter,node"`
	Durability Durability    `config:"durability"`
	TTL        time.Duration `config:"ttl"`
}

// Limits bounds what clients can make the broker hold.
type Limits struct {
	MaxConnections   int   `config:"max_connections"`
	MaxPacketSize    int64 `config:"max_packet_size,size"`
	MaxTopicLevels   int   `config:"max_topic_levels"`
	MaxSubscriptions int   `config:"max_subscriptions"`
	MaxSessions      int   `config:"max_sessions"`
	MaxRetainedBytes int64 `config:"max_retained_bytes,size"`
	MaxMemory        int64 `config:"max_memory,size,auto"`
	// MaxKeepAlive is imposed on MQTT 5 clients that ask for more, or for none.
	MaxKeepAlive time.Duration `config:"max_keep_alive,never"`
}

// AutoMemoryMax is the most that a MaxMemory of Auto stands for. Whoever knows the
// machine may put less in its place.
const AutoMemoryMax = 128 << 20

func (l *Limits) memory() int64 {
	if l.MaxMemory == Auto {
		return AutoMemoryMax
	}
	return l.MaxMemory
}

// LargestPacket returns MaxPacketSize, or less if MaxMemory has no room for that.
func (l *Limits) LargestPacket() int64 { return min(l.MaxPacketSize, memory.LargestPacket(l.memory())) }

// DefaultSettings returns the settings of a broker that has no config.
func DefaultSettings() Settings {
	return Settings{
		Storage: StorageSettings{
			Dir:           "limpet-data",
			Durability:    Sync,
			CommitDelay:   250 * time.Millisecond,
			FlushInterval: time.Second,
			Timeout:       5 * time.Second,
			MaxSize:       Auto,
			MinFree:       64 << 20,
		},
		Sessions: SessionSettings{
			MaxExpiry:      30 * 24 * time.Hour,
			MaxInflight:    64,
			MaxQueuedBytes: Unlimited,
			WhenFull:       Reject,
		},
		Limits: Limits{
			MaxConnections:   4096,
			MaxPacketSize:    1 << 20,
			MaxTopicLevels:   128,
			MaxSubscriptions: 4096,
			MaxSessions:      50000,
			MaxRetainedBytes: 32 << 20,
			MaxMemory:        Auto,
			MaxKeepAlive:     Never,
		},
	}
}

// Durability is what an acknowledgement promises. Zero means not set.
type Durability uint8

// The durability modes, from the strongest promise to the weakest.
const (
	Sync   Durability = iota + 1 // on disk before it is acknowledged
	Async                        // on disk within the flush interval
	Memory                       // never on disk
)

var durabilityNames = []string{"", "sync", "async", "memory"}

func (d Durability) String() string { return durabilityNames[d] }

// MarshalText implements encoding.TextMarshaler.
func (d Durability) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Durability) UnmarshalText(text []byte) error { return ParseName(d, durabilityNames, text) }

// WhenFull is what gives way when a queue is at its limit. Zero means not set.
type WhenFull uint8

// The overflow rules.
const (
	DropOldest WhenFull = iota + 1
	DropNewest
	Reject // the publisher is refused
)

var whenFullNames = []string{"", "drop-oldest", "drop-newest", "reject"}

func (w WhenFull) String() string { return whenFullNames[w] }

// MarshalText implements encoding.TextMarshaler.
func (w WhenFull) MarshalText() ([]byte, error) { return []byte(w.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (w *WhenFull) UnmarshalText(text []byte) error { return ParseName(w, whenFullNames, text) }

// Kind is what a session stands for. Zero means not set.
type Kind uint8

// The kinds of session. Their numbers are stored.
const (
	Device Kind = iota + 1
	Application
	Bridge
	Serial
	SharedGroup // the queue of a shared subscription
)

var kindNames = []string{"", "device", "application", "bridge", "serial", "shared"}

func (k Kind) String() string { return kindNames[k] }

// MarshalText implements encoding.TextMarshaler.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (k *Kind) UnmarshalText(text []byte) error { return ParseName(k, kindNames, text) }

// ParseName sets value to the position of text in names, whose first entry
// stands for "not set" and cannot be chosen.
func ParseName[T ~uint8](value *T, names []string, text []byte) error {
	i := slices.Index(names, strings.ToLower(strings.TrimSpace(string(text))))
	if i < 1 {
		return fmt.Errorf("%q is not one of %s", text, strings.Join(names[1:], ", "))
	}
	*value = T(i)
	return nil
}
