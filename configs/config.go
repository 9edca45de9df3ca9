// Package configs loads, checks and watches Limpet's configuration: a TOML
// file, the files that it includes, and the passwords, ACLs and certificates
// that they name.
//
// Load either returns a Config that is whole and valid or lists every problem
// with its file and line. A Config never changes; a reload loads a new one.
package configs

import (
	"crypto/tls"
	"log/slog"
	"slices"

	"github.com/limpet-mqtt/limpet/bridge"
	"github.com/limpet-mqtt/limpet/bridge/fleet"
	"github.com/limpet-mqtt/limpet/configs/internal/bind"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/auth"
	"github.com/limpet-mqtt/limpet/serialio"
)

// Where a system service keeps its files.
const (
	SystemFile    = "/etc/limpet/limpet.toml"
	systemDataDir = "/var/lib/limpet"
)

// Config is a gateway's effective configuration. Its paths are absolute.
type Config struct {
	NodeID string `config:"node_id"`
	// Include is empty once loaded: the included keys are in their places.
	Include   []string             `config:"include,path"`
	Storage   Storage              `config:"storage"`
	Sessions  edge.SessionSettings `config:"sessions"`
	Topics    []edge.TopicRule     `config:"topic"`
	Limits    edge.Limits          `config:"limits"`
	Listeners []Listener           `config:"listener"`
	Auth      Auth                 `config:"auth"`
	Admin     Admin                `config:"admin"`
	Log       Log                  `config:"log"`
	Bridges   []bridge.Settings    `config:"bridge"`
	Serials   []serialio.Settings  `config:"serial"`

	HomeAssistant serialio.HomeAssistant `config:"homeassistant"`
	// Fleet is nil without the table.
	Fleet *fleet.Settings `config:"fleet"`

	// Path is the main file, or empty if there is none.
	Path string
	// Push, if not nil, is what stands in for the files at Path.
	Push *fleet.Push
	// Held names the parts that Keeping has left as they were.
	Held []string
	// Inputs is what the config was made from.
	Inputs Inputs
	// Warnings are about what is valid but probably not meant.
	Warnings []Problem
	// CgroupLimit is the most memory that the process may have, or math.MaxInt64.
	CgroupLimit int64

	source       Source
	autoMemory   int64
	unkeptSuffix string     // of a node id that was made for this load
	uses         []bind.Use // the values that have a ${NAME}
	mask         Mask
	texts        map[string]string // the TOML files, by path
	passwords    map[string]*auth.Passwords
	acls         map[string]*auth.ACL
	earlierACLs  map[string][]*auth.ACL // by listener; set by Keeping
}

// Storage is the [storage] table.
type Storage struct {
	edge.StorageSettings
	AllowVolatile bool `config:"allow_volatile"`
}

// Listener is one [[listener]] block.
type Listener struct {
	// Address is host:port or unix:PATH.
	Address        string `config:"address"`
	Protocol       string `config:"protocol,fold"`
	AllowAnonymous bool   `config:"allow_anonymous"`
	// PasswordFile and ACLFile are nil to follow [auth], and empty for none.
	PasswordFile     *string `config:"password_file,file"`
	ACLFile          *string `config:"acl_file,file"`
	CertFile         string  `config:"cert_file,file"`
	KeyFile          string  `config:"key_file,file"`
	ClientCAFile     string  `config:"client_ca_file,file"`
	UsernameFromCert bool    `config:"username_from_cert"`
	MinTLSVersion    string  `config:"min_tls_version"`
	// AllowedOrigins lists the other hosts whose web pages may open a WebSocket.
	AllowedOrigins []string `config:"allowed_origins,fold"`

	// TLS is made from the files above. It is nil for a plain listener.
	TLS *tls.Config
}

// SetDefaults sets what holds for keys that are left out.
func (l *Listener) SetDefaults() { l.Protocol = "mqtt" }

// IsWebSocket says whether clients speak MQTT inside WebSocket.
func (l *Listener) IsWebSocket() bool { return l.Protocol == "websocket" }

// Origins returns the other hosts whose pages may connect. Where every client
// needs a password, a page gains nothing by the browser that it runs in.
func (l *Listener) Origins() []string {
	if len(l.AllowedOrigins) == 0 && !l.AllowAnonymous && !l.UsernameFromCert {
		return []string{"*"}
	}
	return l.AllowedOrigins
}

// Auth names the access files of the listeners that name none of their own.
type Auth struct {
	PasswordFile string `config:"password_file,file"`
	ACLFile      string `config:"acl_file,file"`
}

// Admin configures the HTTP console, API and metrics.
type Admin struct {
	// Address is host:port, or empty for no HTTP.
	Address   string `config:"address"`
	TokenFile string `config:"token_file,file"`
	CertFile  string `config:"cert_file,file"`
	KeyFile   string `config:"key_file,file"`
	// AllowedHosts has further names under which browsers may reach the console.
	AllowedHosts []string `config:"allowed_hosts,fold"`

	// Token is what TokenFile holds.
	Token string
	// TLS is made from the files above. It is nil for plain HTTP.
	TLS *tls.Config
}

// Log says what is logged and how.
type Log struct {
	Level  string `config:"level,fold"`
	Format string `config:"format,fold"`
}

// Threshold returns the least severe level that is logged.
func (l Log) Threshold() slog.Level {
	switch l.Level {
	case "debug":
		return slog.LevelDebug
	case "warn", "warning":
		return slog.LevelWarn
	case "error":
		return slog.LevelError
	default:
		return slog.LevelInfo
	}
}

// SetDefaults sets what holds for keys that are left out, but for node_id,
// storage.dir and the listener, which depend on where Limpet runs.
func (c *Config) SetDefaults() {
	broker := edge.DefaultSettings()
	c.Storage.StorageSettings, c.Sessions, c.Limits = broker.Storage, broker.Sessions, broker.Limits
	c.HomeAssistant.SetDefaults()
	c.Admin.Address = "127.0.0.1:8183"
	c.Log = Log{Level: "info", Format: "text"}
}

// Broker returns the broker's share of the config.
func (c *Config) Broker() edge.Settings {
	return edge.Settings{
		NodeID:         c.NodeID,
		Storage:        c.Storage.StorageSettings,
		Sessions:       c.Sessions,
		Topics:         c.Topics,
		Limits:         c.limits(),
		Authenticators: c.gates(),
	}
}

// String returns the config as TOML, with defaults filled in and secrets hidden.
func (c *Config) String() string { return c.print(nil) }

func (c *Config) print(censor bind.Censor) string {
	shown := *c
	shown.Bridges = slices.Clone(c.Bridges)
	for i := range shown.Bridges {
		if b := &shown.Bridges[i]; b.UsernameIsSecret() {
			b.Username = bind.Hidden
		}
	}
	return bind.Print(bind.CensoredSections(&shown, censor))
}
