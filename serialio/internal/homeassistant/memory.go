package homeassistant

import (
	"maps"
	"slices"
)

// The bounds on what devices can make the gateway remember and announce.
const (
	deviceFieldsMax = 250
	sourceFieldsMax = 1000
	nameBytesMax    = 128
	// staleMax bounds the removals that wait for Home Assistant to hear them.
	staleMax = 2000
)

// memory is what outlasts a restart, as JSON.
type memory struct {
	Devices []*device `json:"devices,omitempty"`
	// Announced has the entities that Home Assistant may know, by their document's topic.
	Announced map[string]announced `json:"announced,omitempty"`
}

// A device is what has been learned of a source, or of one value of its topic's fields.
type device struct {
	SourceID
	Instance string  `json:"instance,omitempty"`
	Fields   []Field `json:"fields"`
	// These are the Source's, as they were when it was learned.
	Model     string `json:"model"`
	Instances string `json:"instances,omitempty"`
	Renames   string `json:"renames,omitempty"`
}

type announced struct {
	DeviceID string `json:"device"`
	// Platforms has each entity's, by its key.
	Platforms map[string]string `json:"platforms"`
}

// A lesson is what a reading added to memory.
type lesson struct {
	// added is for a new field, and revised for a known one that has changed.
	added, revised bool
	// overflow says that a field found no room.
	overflow bool
}

func (m *memory) device(id SourceID, instance string) *device {
	if i := slices.IndexFunc(m.Devices, func(d *device) bool { return d.SourceID == id && d.Instance == instance }); i >= 0 {
		return m.Devices[i]
	}
	return nil
}

func (m *memory) learn(source *Source, instance string, fields []Field) (l lesson) {
	d := m.device(source.SourceID, instance)
	isNew := d == nil
	if isNew {
		d = &device{SourceID: source.SourceID, Instance: instance, Model: source.Model, Instances: source.Instances, Renames: source.Renames}
	}
	for _, f := range fields {
		i := slices.IndexFunc(d.Fields, func(known Field) bool { return known.Key == f.Key })
		if i >= 0 {
			l.revised = d.Fields[i].revise(f) || l.revised
			continue
		}
		if f.Kind == Null && f.Unit != "" {
			f.Kind = Number
		}
		switch {
		case f.Kind == Null: // Its first value will tell.
		case len(d.Fields) >= deviceFieldsMax, m.fieldsOf(source.SourceID) >= sourceFieldsMax, max(len(f.Key), len(f.Name)) > nameBytesMax:
			l.overflow = true
		default:
			if isNew && len(d.Fields) == 0 {
				m.Devices = append(m.Devices, d)
			}
			d.Fields = append(d.Fields, f)
			l.added = true
		}
	}
	return l
}

// revise follows what was seen, but one "ERR" or null does not unmake a number.
func (f *Field) revise(seen Field) (changed bool) {
	if seen.Kind < f.Kind {
		seen.Kind, seen.Unit, seen.Class, seen.Factor = f.Kind, f.Unit, f.Class, f.Factor
	}
	if seen.Unit == f.Unit && seen.Class == "" {
		seen.Class = f.Class // What settled it need not be in every reading.
	}
	changed = seen.Name != f.Name || seen.Topic != f.Topic || !slices.Equal(seen.Path, f.Path) ||
		seen.Kind != f.Kind || seen.Unit != f.Unit || seen.Class != f.Class || seen.Factor != f.Factor
	if changed {
		*f = seen
	}
	return changed
}

func (m *memory) fieldsOf(id SourceID) (count int) {
	for _, d := range m.Devices {
		if d.SourceID == id {
			count += len(d.Fields)
		}
	}
	return count
}

// prune forgets what the config can no longer give.
func (m *memory) prune(site *Site) {
	m.Devices = slices.DeleteFunc(m.Devices, func(d *device) bool {
		source := site.source(d.SourceID)
		if source == nil || source.Model != d.Model || source.Instances != d.Instances {
			return true
		}
		d.Fields = slices.DeleteFunc(d.Fields, func(f Field) bool { return !source.Gives(f) })
		if d.Renames != source.Renames { // A field's old place may now be another's.
			d.Renames = source.Renames
			for i := range d.Fields {
				d.Fields[i].Topic = ""
			}
		}
		return len(d.Fields) == 0
	})
}

// announce adds the wanted entities to those that were announced, and returns the
// stale ones, which are wanted no longer.
func (m *memory) announce(wanted map[string]*document) (stale map[string]announced) {
	stale = map[string]announced{}
	next := map[string]announced{}
	for topic, doc := range wanted {
		next[topic] = announced{DeviceID: doc.id(), Platforms: map[string]string{}}
		for key, c := range doc.Components {
			next[topic].Platforms[key] = c.Platform
		}
	}
	kept := 0
	for _, topic := range slices.Sorted(maps.Keys(m.Announced)) {
		old := m.Announced[topic]
		gone := maps.Clone(old.Platforms)
		maps.DeleteFunc(gone, func(key, _ string) bool { return next[topic].Platforms[key] != "" })
		if len(gone) == 0 {
			continue
		}
		stale[topic] = announced{DeviceID: old.DeviceID, Platforms: gone}
		if kept += len(gone); kept > staleMax {
			continue
		}
		all := maps.Clone(gone)
		maps.Copy(all, next[topic].Platforms)
		next[topic] = announced{DeviceID: old.DeviceID, Platforms: all}
	}
	m.Announced = next
	return stale
}

// forget drops entities that Home Assistant has heard the removal of. One that is
// wanted again meanwhile returns with the next call of announce.
func (m *memory) forget(withdrawn map[string]announced) {
	for topic, gone := range withdrawn {
		platforms := m.Announced[topic].Platforms
		maps.DeleteFunc(platforms, func(key, _ string) bool { return gone.Platforms[key] != "" })
		if len(platforms) == 0 {
			delete(m.Announced, topic)
		}
	}
}
