package configs

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/limpet-mqtt/limpet/configs/internal/bind"
)

// Changes says, a line each, how next differs from c. Bridges and serial ports
// are left to their managers, which know what a change costs.
func (c *Config) Changes(next *Config) []string {
	if c == next {
		return nil
	}
	changes := valueChanges(c, next)
	if !reflect.DeepEqual(c.Sessions.Profiles, next.Sessions.Profiles) {
		changes = append(changes, "session profiles changed")
	}
	if !slices.Equal(c.Topics, next.Topics) {
		changes = append(changes, "topic rules changed")
	}
	if !slices.Equal(c.heldACLs(), next.heldACLs()) {
		changes = append(changes, "earlier ACLs for queued messages changed")
	}
	changes = append(changes, listenerChanges(c.Listeners, next.Listeners)...)
	return append(changes, fileChanges(c, next)...)
}

// valueChanges covers the keys that are not in [[blocks]].
func valueChanges(c, next *Config) []string {
	before, after := c.values(), next.values()
	both := maps.Clone(before)
	maps.Copy(both, after)
	var changes []string
	for _, key := range slices.Sorted(maps.Keys(both)) {
		if before[key] != after[key] {
			changes = append(changes, fmt.Sprintf("%s: %s -> %s", key, cmp.Or(before[key], "not set"), cmp.Or(after[key], "not set")))
		}
	}
	return changes
}

func (c *Config) values() map[string]string {
	values := map[string]string{}
	for _, section := range bind.Sections(c) {
		for _, entry := range section.Entries {
			if section.Name == "" {
				values[entry.Key] = entry.Value
			} else if !section.IsBlock {
				values[section.Name+"."+entry.Key] = entry.Value
			}
		}
	}
	return values
}

func listenerChanges(before, after []Listener) []string {
	gone := map[string]string{}
	for _, l := range before {
		gone[l.Address] = bind.Print(bind.Sections(&l))
	}
	var changes []string
	for _, l := range after {
		if old, existed := gone[l.Address]; !existed {
			changes = append(changes, "listener "+l.Address+" added")
		} else if old != bind.Print(bind.Sections(&l)) {
			changes = append(changes, "listener "+l.Address+" changed")
		}
		delete(gone, l.Address)
	}
	for _, address := range slices.Sorted(maps.Keys(gone)) {
		changes = append(changes, "listener "+address+" removed")
	}
	return changes
}

// fileChanges covers the files that are named under the same path in both.
func fileChanges(c, next *Config) []string {
	paths := slices.Concat(
		slices.Collect(maps.Keys(next.passwords)),
		slices.Collect(maps.Keys(next.acls)),
		[]string{next.Admin.TokenFile, next.Admin.CertFile, next.Admin.KeyFile},
	)
	for _, l := range next.Listeners {
		paths = append(paths, l.CertFile, l.KeyFile, l.ClientCAFile)
	}
	slices.Sort(paths)
	var changes []string
	for _, path := range slices.Compact(paths) {
		if old, known := c.Inputs[input{path: path}]; known && old != next.Inputs[input{path: path}] {
			changes = append(changes, path+" changed")
		}
	}
	return changes
}
