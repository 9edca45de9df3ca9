package configs

import (
	"fmt"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/configs/internal/bind"
	"github.com/limpet-mqtt/limpet/configs/internal/document"
	"github.com/limpet-mqtt/limpet/configs/profiles"
	"github.com/limpet-mqtt/limpet/serialio"
)

// profileNodesMax bounds what profiles add to a config, which names each in a line.
const profileNodesMax = 200_000

// PortProfiles returns the built-in profiles that describe a whole port.
func PortProfiles() (ports []serialio.Settings) {
	decoder := bind.Decoder{Report: func(string, document.Position, string) {}, Positions: map[string]document.Position{}}
	for _, name := range profiles.Names() {
		text, _ := profiles.Text(name)
		if keys, _ := document.Parse(name, []byte(text), func(document.Position, string) {}); keys.Get("format") != nil {
			var s serialio.Settings
			bind.Decode(&decoder, "", keys, &s)
			s.Profile = name
			ports = append(ports, s)
		}
	}
	return ports
}

// expandProfiles gives each port and Modbus device the keys of its profile.
func (l *loader) expandProfiles(root *document.Node) {
	e := expansion{loader: l}
	for i, port := range tablesIn(root.Get("serial")) {
		e.expand(fmt.Sprintf("serial[%d]", i), port, true)
		for j, device := range tablesIn(port.Get("device")) {
			e.expand(fmt.Sprintf("serial[%d].device[%d]", i, j), device, false)
		}
	}
}

func tablesIn(blocks *document.Node) []*document.Node {
	if blocks == nil || slices.ContainsFunc(blocks.Items, func(n *document.Node) bool { return n.Kind != document.Table }) {
		return nil // Binding will say what is wrong.
	}
	return blocks.Items
}

type expansion struct {
	*loader
	nodes int
}

func (e *expansion) expand(key string, block *document.Node, isPort bool) {
	named := block.Get("profile")
	if named == nil || named.Kind != document.String || named.Text == "" {
		return
	}
	if bind.MayHoldPassword(named.Text) {
		e.decoder.Secrets = append(e.decoder.Secrets, key+".profile") // Binding comes too late.
	}
	keys, err := e.read(named)
	switch {
	case err != nil:
	case keys.Get("profile") != nil:
		err = fmt.Errorf("%s names a profile itself; copy that one's keys into it", named.Text)
	case isPort && keys.Get("point") != nil:
		err = fmt.Errorf(`%s is a Modbus device's; set format = "modbus" here, and put the profile under [[serial.device]]`, named.Text)
	case !isPort && keys.Get("format") != nil:
		err = fmt.Errorf("%s describes a whole port; put it under a [[serial]] of its own", named.Text)
	case e.count(keys) > profileNodesMax:
		err = fmt.Errorf("the profiles hold more than %d keys and values in all; use fewer or smaller ones", profileNodesMax)
	default:
		underlay(block, keys)
		return
	}
	e.reportAt(key+".profile", named.At, err.Error())
	// What the profile would have supplied is not missing as well.
	for _, missing := range []string{".name", ".unit_id", ".format"} {
		e.reportAt(key+missing, named.At, "")
	}
}

// read returns a profile's keys. It leaves named saying where they came from.
func (e *expansion) read(named *document.Node) (*document.Node, error) {
	name := strings.TrimSpace(named.Text)
	if text, builtIn := profiles.Text(name); builtIn {
		named.Text = strings.ToLower(name)
		return document.Parse("profile "+named.Text, []byte(text), e.reportSyntax)
	}
	if !strings.ContainsAny(name, "./") {
		advice := "`limpet serial profiles` lists them, and a file of your own needs its .toml"
		if near := bind.Nearest(name, profiles.Names()); near != "" {
			advice = fmt.Sprintf("did you mean %q?", near)
		}
		return nil, fmt.Errorf("%.60q is no built-in profile; %s", name, advice)
	}
	path := bind.Resolve(named.At.File, name)
	known, seen := e.config.texts[path]
	text, err := []byte(known), error(nil)
	if !seen {
		text, err = e.readTOML(path)
	}
	var keys *document.Node
	if err == nil {
		keys, err = document.Parse(path, text, e.reportSyntax)
	}
	if named.Text = path; err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return keys, nil
}

// count adds n's nodes to the total, and returns that.
func (e *expansion) count(n *document.Node) int {
	e.nodes++
	for _, item := range n.Items {
		e.count(item)
	}
	for _, key := range n.Keys {
		e.count(n.Get(key))
	}
	return e.nodes
}

// alternatives are keys of which a block has one, so that its own replaces the profile's other.
var alternatives = map[string][]string{
	"port": {"usb"}, "usb": {"port"}, "poll": {"poll_hex"}, "poll_hex": {"poll"},
	"length": {"length_at", "length_type", "length_extra"}, "length_at": {"length"},
	"address": {"register"}, "register": {"address", "table"}, "scale_address": {"scale_register"}, "scale_register": {"scale_address"},
}

// underlay adds to block the keys of profile that it lacks, and uses profile up.
func underlay(block, profile *document.Node) {
	for _, key := range block.Keys {
		for _, other := range alternatives[key] {
			profile.Take(other)
		}
		own, theirs := block.Get(key), profile.Take(key)
		if len(tablesIn(own)) > 0 && len(tablesIn(theirs)) > 0 {
			own.Items = underlayByName(own.Items, theirs.Items)
		}
	}
	block.Merge(profile, func(document.Position, string) {}) // They have no key in common.
}

// underlayByName changes those of the profile's points, values or fields that the
// block names too, and adds the block's others after them.
func underlayByName(own, theirs []*document.Node) []*document.Node {
	var added []*document.Node
	for _, block := range own {
		isNew := true
		for i, other := range theirs {
			if sameKey(block, other, "name") && (block.Get("model") == nil || sameKey(block, other, "model")) {
				theirs[i], isNew = copyOf(block), false
				underlay(theirs[i], other)
			}
		}
		if isNew {
			added = append(added, block)
		}
	}
	return append(theirs, added...)
}

func sameKey(a, b *document.Node, key string) bool {
	x, y := a.Get(key), b.Get(key)
	return x != nil && y != nil && x.Text == y.Text &&
		slices.EqualFunc(x.Items, y.Items, func(p, q *document.Node) bool { return p.Text == q.Text })
}

func copyOf(table *document.Node) *document.Node {
	twin := document.NewTable(table.At)
	twin.Merge(table, func(document.Position, string) {})
	return twin
}
