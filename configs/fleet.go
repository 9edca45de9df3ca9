package configs

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/bridge"
	"github.com/limpet-mqtt/limpet/bridge/fleet"
	"github.com/limpet-mqtt/limpet/configs/internal/document"
	"github.com/limpet-mqtt/limpet/edge/textfile"
)

// checkFleet ties [fleet] to its bridge, before the bridges are checked.
func (l *loader) checkFleet() {
	c := l.config
	if c.Fleet == nil {
		return
	}
	if l.local == nil {
		c.Fleet.NodeID = c.NodeID
		c.Fleet.Check(l.reporter("fleet"))
		l.loadFleetKeys()
	}
	switch i := slices.IndexFunc(c.Bridges, func(b bridge.Settings) bool { return b.Name == c.Fleet.Bridge }); {
	case i >= 0 && c.Fleet.Bridge != "":
		c.Fleet.Attach(&c.Bridges[i])
	case l.local != nil:
		l.reportSyntax(document.Position{File: l.main}, fmt.Sprintf("has no [[bridge]] named %q, over which this gateway is managed; keep that bridge", c.Fleet.Bridge))
	default:
		l.reportf("fleet.bridge", "must be the name of the [[bridge]] that is to carry the fleet's messages")
	}
}

func (l *loader) loadFleetKeys() {
	s := l.config.Fleet
	if s.PublicKeyFile == "" {
		return
	}
	text, err := l.config.Inputs.readText(l.files, s.PublicKeyFile)
	if err == nil {
		s.Keys, err = fleet.ParsePublicKeys(text)
	}
	if err != nil {
		l.reportf("fleet.public_key_file", "%s %v", s.PublicKeyFile, err)
	}
}

// Digest sums up the TOML files, wherever they lie.
func (c *Config) Digest() string {
	sum := sha256.New()
	for _, text := range slices.Sorted(maps.Values(c.texts)) {
		fmt.Fprint(sum, len(text), " ", text)
	}
	return hex.EncodeToString(sum.Sum(nil)[:6])
}

// AsLocal is what a push notes of the config that it replaces.
func (c *Config) AsLocal() fleet.Local {
	local := fleet.Local{Digest: c.Digest(), Access: map[string]string{}}
	for _, path := range slices.Concat(slices.Collect(maps.Keys(c.passwords)), slices.Collect(maps.Keys(c.acls))) {
		sum := c.Inputs[input{path: path}]
		local.Access[path] = hex.EncodeToString(sum[:6])
	}
	return local
}

// IgnoredEdit returns a file of the gateway's own config that has changed since
// c was pushed, and that c does not use. If there is none, it returns "".
func (c *Config) IgnoredEdit(local *Config) string {
	if c.Push == nil {
		return ""
	}
	was, now := c.Push.Local, local.AsLocal()
	if now.Digest != was.Digest {
		return local.Path
	}
	for _, path := range slices.Sorted(maps.Keys(was.Access)) {
		if _, used := c.Inputs[input{path: path}]; !used && now.Access[path] != was.Access[path] {
			return path
		}
	}
	return ""
}

// WithPush loads a pushed config as if it lay in the place of c, the gateway's
// own. A file that did not come with it is the gateway's file of that name.
// Its error is an *Error, whose problems have the push's own names.
func (c *Config) WithPush(push *fleet.Push) (*Config, error) {
	l := c.pushLoader(push)
	if l.decode() {
		l.check()
	}
	return l.pushed(len(l.problems) == 0)
}

// WithProvenPush is WithPush for one that has worked before. As in LoadLastGood,
// a broken file costs only what depends on it.
func (c *Config) WithProvenPush(push *fleet.Push) (*Config, error) {
	l := c.pushLoader(push)
	if !l.decode() || len(l.problems) > 0 {
		return l.pushed(false)
	}
	l.check()
	return l.pushed(l.leaveOutBroken())
}

func (c *Config) pushLoader(push *fleet.Push) *loader {
	l, dir := newLoader(c.source), filepath.Dir(c.Path)
	l.local, l.main, l.saved, l.config.Push = c, filepath.Join(dir, push.Main), map[string]string{}, push
	stored := map[string]string{}
	for name := range push.Files {
		data, err := push.Read(c.Storage.Dir, name)
		if err != nil {
			l.reportSyntax(document.Position{}, err.Error())
		}
		text, _ := textfile.Decode(data) // The TOML among them is text already.
		path := filepath.Join(dir, name)
		l.saved[path], stored[path] = string(text), push.Path(c.Storage.Dir, name)
	}
	l.decoder.Stored = stored
	return l
}

// keepIdentity gives a pushed config what only the gateway's own may say: who it
// is, whom it obeys and where it stores.
func (l *loader) keepIdentity(root *document.Node) {
	root.Take("node_id")
	root.Take("fleet")
	if storage := root.Get("storage"); storage != nil {
		storage.Take("dir")
		storage.Take("allow_volatile")
	}
	l.decoder.NodeID = l.local.NodeID
	l.inheritUses()
	l.decodeKeys(root, l.local.Storage.Dir)
	settings := *l.local.Fleet
	l.config.Fleet, l.config.Storage.AllowVolatile = &settings, l.local.Storage.AllowVolatile
}

// checkPushedSocket keeps a push from making files outside the data directory.
func (l *loader) checkPushedSocket(key, address string) {
	if l.local != nil && strings.HasPrefix(address, "unix:") &&
		!slices.ContainsFunc(l.local.Listeners, func(own Listener) bool { return own.Address == address }) {
		l.reportf(key, "a pushed config may have only the Unix sockets that the gateway's own config has")
	}
}

func (l *loader) pushed(usable bool) (*Config, error) {
	var pairs []string
	dir := strings.TrimSuffix(filepath.Dir(l.local.Path), "/") + "/"
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(l.decoder.Stored))) {
		pairs = append(pairs, path, strings.TrimPrefix(path, dir), l.decoder.Stored[path], strings.TrimPrefix(path, dir))
	}
	names := strings.NewReplacer(pairs...)
	rename := func(problems []Problem) {
		for i, p := range problems {
			problems[i].File, problems[i].Message = names.Replace(p.File), names.Replace(p.Message)
		}
	}
	if usable {
		rename(l.config.Warnings)
		return l.config, nil
	}
	refusal := l.refusal()
	rename(refusal.Problems)
	return nil, refusal
}
