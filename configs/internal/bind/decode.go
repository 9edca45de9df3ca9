package bind

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/configs/internal/document"
)

// Decoder fills structs and remembers where each key was set. Keys are paths
// like "bridge[0].out[1].filter".
type Decoder struct {
	// NodeID is what {node_id} stands for.
	NodeID string
	// NodeIDVaries says that NodeID has a variable's value in it.
	NodeIDVaries bool
	// LookupEnv gives the value of ${NAME}. If it is nil, a value that has a
	// variable is another machine's to read, and keeps its default.
	LookupEnv func(name string) (string, bool)
	// Stored maps the paths of files to where their contents are, if elsewhere.
	Stored map[string]string
	// Report takes each problem. An empty one marks a key whose syntax error
	// the parser has reported.
	Report func(key string, at document.Position, problem string)
	// Positions receives the place of every key that was written.
	Positions map[string]document.Position
	// Files receives the keys with the file option.
	Files []NamedFile
	// Secrets receives the keys whose values must not be shown.
	Secrets []string
	// Variables receives the names of the variables in each value. A list has its
	// items' too. It may be nil if LookupEnv is.
	Variables map[string][]string
	// Uses receives the values that have variables.
	Uses []Use

	root        reflect.Type
	unknownKeys int
}

// The bounds on what is read of a config that is plainly a mistake.
const (
	maxUnknownKeys = 100
	maxItems       = 4096
)

// NamedFile is a file that a key refers to.
type NamedFile struct{ Key, Path string }

// Decode fills *target from node, which stands under key ("" for the root).
// What cannot be read is reported and keeps its default.
func Decode[T any](d *Decoder, key string, node *document.Node, target *T) {
	d.root = reflect.TypeFor[T]()
	d.decode(key, node, reflect.ValueOf(target).Elem(), nil)
}

func (d *Decoder) decode(key string, node *document.Node, v reflect.Value, o options) {
	d.Positions[key] = node.At
	switch t := v.Type(); {
	case node.Kind == document.Broken:
		d.Report(key, node.At, "")
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		d.decode(key, node, v.Elem(), o)
	case isText(t):
		d.decodeScalar(key, node, v, o)
	case t.Kind() == reflect.Struct:
		d.decodeStruct(key, node, v)
	case t.Kind() == reflect.Slice:
		d.decodeSlice(key, node, v, o)
	case t.Kind() == reflect.Map:
		d.decodeMap(key, node, v, o)
	default:
		d.decodeScalar(key, node, v, o)
	}
}

func (d *Decoder) decodeStruct(key string, node *document.Node, v reflect.Value) {
	setDefaults(v)
	if node.Kind != document.Table {
		d.Report(key, node.At, fmt.Sprintf("is one table of keys; write [%s] with single brackets, and its keys below", Name(key)))
		return
	}
	fields := fieldsOf(v.Type())
	for _, name := range node.Keys {
		value := node.Get(name)
		if i := slices.IndexFunc(fields, func(f field) bool { return f.key == name }); i >= 0 {
			d.decode(join(key, name), value, v.FieldByIndex(fields[i].index), fields[i].options)
		} else if value.Kind != document.Broken && d.unknownKeys < maxUnknownKeys {
			d.unknownKeys++
			d.Report("", value.At, d.unknownKey(Name(key), name, fields))
		}
	}
}

func (d *Decoder) decodeSlice(key string, node *document.Node, v reflect.Value, o options) {
	items := node.Items
	if node.Kind != document.Array {
		items = []*document.Node{node} // one value is as good as a list of one
		if isBlocks(v.Type()) {
			d.Report(key, node.At, fmt.Sprintf("there can be several, so each needs double brackets; begin it with [[%s]]", Name(key)))
			if node.Kind != document.Table {
				return
			}
		}
	}
	if len(items) > maxItems {
		d.Report(key, node.At, fmt.Sprintf("there are %d of these; keep to %d", len(items), maxItems))
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		d.decode(fmt.Sprintf("%s[%d]", key, i), item, v.Index(i), o)
	}
}

func (d *Decoder) decodeMap(key string, node *document.Node, v reflect.Value, o options) {
	if node.Kind != document.Table {
		d.Report(key, node.At, "is a table; write it like { name = value }")
		return
	}
	v.Set(reflect.MakeMap(v.Type()))
	for _, name := range node.Keys {
		value := reflect.New(v.Type().Elem()).Elem()
		d.decode(join(key, name), node.Get(name), value, o)
		v.SetMapIndex(reflect.ValueOf(name).Convert(v.Type().Key()), value)
	}
}

func (d *Decoder) unknownKey(table, name string, fields []field) string {
	known := make([]string, len(fields))
	for i, f := range fields {
		known[i] = f.key
	}
	problem := fmt.Sprintf("unknown key %.60q", name)
	if table != "" {
		problem += " in " + table
	}
	near := Nearest(name, known)
	if near != "" && distance(strings.ToLower(name), near) <= 2 {
		return fmt.Sprintf("%s; did you mean %q?", problem, near)
	}
	if homes := d.homesOf(name); len(homes) > 0 {
		return fmt.Sprintf("%s; move it %s", problem, strings.Join(homes, " or "))
	}
	if near != "" {
		return fmt.Sprintf("%s; did you mean %q?", problem, near)
	}
	return fmt.Sprintf("%s; the keys here are %s", problem, strings.Join(known, ", "))
}

// homesOf says where else a key of this name belongs.
func (d *Decoder) homesOf(name string) []string {
	var homes []string
	for _, key := range Keys(d.root) {
		if key == name {
			homes = append(homes, "above the first [header]")
		} else if table, ok := strings.CutSuffix(key, "."+name); ok {
			homes = append(homes, "under "+table)
		}
	}
	return homes
}
