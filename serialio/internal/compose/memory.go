package compose

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/telemetry"
)

// numbersMax bounds a Memory, and is twice what one reading can have. A device
// that invents more names than this has the longest unseen forgotten.
const numbersMax = 1024

// UnitsLevel is the topic level, below that of the readings, that retains their units.
const UnitsLevel = "units"

// Memory is what a source has shown of its fields: which are numbers, and the unit
// in which each was first seen.
type Memory struct {
	// Basis says what it was learned of. Under another, it is forgotten.
	Basis string `json:"basis"`
	// Instances has one for each device that the topic tells apart, by the values in the topic.
	Instances map[string]*instance `json:"instances"`

	clock uint64
	// crowded says that it has had to forget in this run.
	crowded bool
}

type instance struct {
	Topic   string   `json:"topic"`
	Numbers []number `json:"numbers"`
	// Shadowed says that a value of its own has the topic for the units.
	Shadowed bool `json:"shadowed,omitempty"`
	// next is where the next search starts, as fields come in the same order.
	next int
}

type number struct {
	// Path is the device's name for it. Steps has its parts if it is inside an object.
	Path  string   `json:"path"`
	Steps []string `json:"steps,omitempty"`
	Unit  string   `json:"unit,omitempty"`
	seen  uint64
}

// Decode returns the Memory that Encode wrote, or an empty one.
func Decode(data []byte) *Memory {
	m := &Memory{}
	if json.Unmarshal(data, m) != nil {
		return &Memory{}
	}
	return m
}

// Encode returns m as it is kept across restarts.
func (m *Memory) Encode() []byte {
	data, _ := json.Marshal(m) // It holds only strings.
	return data
}

func (in *instance) find(path string) *number {
	if in == nil {
		return nil
	}
	for range in.Numbers {
		if in.next++; in.next > len(in.Numbers) {
			in.next = 1
		}
		if n := &in.Numbers[in.next-1]; n.Path == path {
			return n
		}
	}
	return nil
}

func (m *Memory) tick() uint64 {
	m.clock++
	return m.clock
}

// learn takes in an accepted reading. news says that it changed something, and
// crowded that the source has more fields than there is room for.
func (m *Memory) learn(key, topic string, numbers []number, shadowed bool) (news, crowded bool) {
	in := m.Instances[key]
	numbers = slices.DeleteFunc(numbers, func(n number) bool { return n.Path == "" || len(n.Path) > levelBytesMax })
	if in == nil && len(numbers) == 0 {
		return false, false
	} else if in == nil {
		in = &instance{}
		m.Instances[key] = in
	}
	news = in.Topic != topic || shadowed && !in.Shadowed
	in.Topic, in.Shadowed = topic, in.Shadowed || shadowed
	for _, n := range numbers {
		n.seen = m.clock
		if old := in.find(n.Path); old != nil {
			news = news || old.Unit != n.Unit
			old.Unit, old.seen = n.Unit, n.seen
		} else {
			n.Path, n.Unit = strings.Clone(n.Path), strings.Clone(n.Unit) // They are parts of a whole line.
			for i, step := range n.Steps {
				n.Steps[i] = strings.Clone(step)
			}
			in.Numbers, news = append(in.Numbers, n), true
		}
	}
	if news {
		m.evict()
	}
	return news, m.crowded
}

// evict forgets what has been unseen for longest, but a unit only as a last resort.
func (m *Memory) evict() {
	count := 0
	for _, in := range m.Instances {
		count += len(in.Numbers)
	}
	if count <= numbersMax {
		return
	}
	m.crowded = true
	all := make([]*number, 0, count)
	for _, in := range m.Instances {
		for i := range in.Numbers {
			all = append(all, &in.Numbers[i])
		}
	}
	slices.SortFunc(all, func(a, b *number) int {
		return cmp.Or(cmp.Compare(min(len(a.Unit), 1), min(len(b.Unit), 1)), cmp.Compare(a.seen, b.seen))
	})
	for _, p := range all[:len(all)-numbersMax*7/8] { // The spare room makes this rare.
		p.Path = ""
	}
	for key, in := range m.Instances {
		if in.Numbers = slices.DeleteFunc(in.Numbers, func(n number) bool { return n.Path == "" }); len(in.Numbers) == 0 {
			delete(m.Instances, key)
		}
	}
}

// Units adds to all the topics on which units are to be retained, with their payloads.
func (c *Composer) Units(all map[string]string) {
	for _, in := range c.memory.Instances {
		var units []telemetry.Field
		for _, n := range in.Numbers {
			name := c.rules.publishedPath(n.Path, n.Steps)
			if unit := c.rules[n.Path].unitFor(n.Unit); unit != "" && name != "" && !hasField(units, name) {
				units = append(units, telemetry.String(unit).Named(name))
			}
		}
		if units != nil && (!in.Shadowed || !c.layout.SplitFields) {
			all[in.Topic+"/"+UnitsLevel] = string(telemetry.AppendObject(nil, units))
		}
	}
}

// publishedPath returns what a field is called once renamed, or "" if it is dropped.
func (rs rules) publishedPath(path string, steps []string) string {
	if steps == nil {
		steps = []string{path}
	}
	names := make([]string, len(steps))
	for i, step := range steps {
		rule := rs[strings.Join(steps[:i+1], ".")]
		if names[i] = cmp.Or(rule.Rename, step); rule.Drop {
			return ""
		}
	}
	return strings.Join(names, ".")
}

func hasField(fields []telemetry.Field, name string) bool {
	return slices.ContainsFunc(fields, func(f telemetry.Field) bool { return f.Name == name })
}
