// Package bind fills settings structs from a document, and prints them back.
//
// A field takes part if it has a tag `config:"key,option,..."`. The options:
//
//	size      an integer number of bytes, written like "64MiB"
//	auto      a size that may be "auto", which is -1
//	unlimited a size that may be "unlimited"
//	never     a duration that may be "never"
//	path      relative to the file that names it, unless it is a URL
//	file      a path whose contents are part of the config; {node_id} expands in it
//	secret    never shown, and never trimmed
//	verbatim  spaces around it count
//	node      {node_id} expands in it
//	fold      letter case does not count
//
// A struct's SetDefaults method, if it has one, runs before its keys are read.
package bind

import (
	"encoding"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

type field struct {
	key     string
	index   []int
	options options
}

type options []string

func (o options) has(name string) bool { return slices.Contains(o, name) }

// fieldsByType spares a config of a thousand blocks a thousand walks of one type.
var fieldsByType sync.Map

// fieldsOf lists the tagged fields of a struct, those of embedded structs included.
func fieldsOf(t reflect.Type) []field {
	if known, ok := fieldsByType.Load(t); ok {
		return known.([]field)
	}
	var fields []field
	for _, f := range reflect.VisibleFields(t) {
		if tag, ok := f.Tag.Lookup("config"); ok {
			parts := strings.Split(tag, ",")
			fields = append(fields, field{key: parts[0], index: f.Index, options: parts[1:]})
		}
	}
	fieldsByType.Store(t, fields)
	return fields
}

func isText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func isDuration(t reflect.Type) bool { return t == reflect.TypeFor[time.Duration]() }

// isTable says whether t is written as a [table].
func isTable(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Kind() == reflect.Struct && !isText(t)
}

// isBlocks says whether t is written as [[blocks]].
func isBlocks(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && !isText(t) && isTable(t.Elem())
}

func setDefaults(v reflect.Value) {
	if d, ok := v.Addr().Interface().(interface{ SetDefaults() }); ok {
		d.SetDefaults()
	}
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

// Name drops the indexes from a path like "bridge[0].out[1].filter".
func Name(path string) string {
	var name strings.Builder
	for path != "" {
		before, inside, _ := strings.Cut(path, "[")
		name.WriteString(before)
		_, path, _ = strings.Cut(inside, "]")
	}
	return name.String()
}

// Keys lists the dotted name of every value that a struct of type t takes.
func Keys(t reflect.Type) []string {
	for t.Kind() != reflect.Struct {
		t = t.Elem()
	}
	var keys []string
	for _, f := range fieldsOf(t) {
		inner := t.FieldByIndex(f.index).Type
		if !isTable(inner) && !isBlocks(inner) {
			keys = append(keys, f.key)
			continue
		}
		for _, key := range Keys(inner) {
			keys = append(keys, join(f.key, key))
		}
	}
	return keys
}
