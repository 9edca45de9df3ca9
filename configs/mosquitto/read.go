package mosquitto

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/limpet-mqtt/limpet/edge/printable"
	"github.com/limpet-mqtt/limpet/edge/textfile"
)

// maxOptions is far beyond any real setup.
const maxOptions = 20000

// An option is one line of a config.
type option struct {
	file        string
	line        int
	name, value string
	home        string // the main file's directory

	settings scope // of a plugin: its plugin_opt_ lines

	taken    bool   // the translation has dealt with it
	note     string // how it will behave otherwise
	obstacle string // why its effect cannot be had
}

// describe never shows the value, which may be a secret.
func (o *option) describe(text string) string {
	return printable.String(fmt.Sprintf("%s:%d: %.60s: %s", o.file, o.line, o.name, text))
}

// block gives the option an obstacle, unless it has one.
func (o *option) block(why string) { o.obstacle = cmp.Or(o.obstacle, why) }

func (o *option) invalid(expected string) error {
	return fmt.Errorf("%s:%d: %s takes %s; correct the line", o.file, o.line, o.name, expected)
}

// A scope holds the options of the broker, of one listener or of one bridge.
type scope struct{ options []*option }

// peek returns the last option under any of the names, or nil.
func (s *scope) peek(names ...string) *option {
	for _, o := range slices.Backward(s.options) {
		if slices.Contains(names, o.name) {
			return o
		}
	}
	return nil
}

// take is peek for an option that is being translated.
func (s *scope) take(names ...string) *option {
	last := s.peek(names...)
	for _, o := range s.takeAll(names...) {
		if o != last && o.value != last.value {
			o.note = fmt.Sprintf("left out: replaced at %s:%d", last.file, last.line)
		}
	}
	return last
}

func (s *scope) takeAll(names ...string) []*option {
	var found []*option
	for _, o := range s.options {
		if slices.Contains(names, o.name) {
			o.taken = true
			found = append(found, o)
		}
	}
	return found
}

// blockedBy names the options that have an obstacle.
func (s *scope) blockedBy() (names []string) {
	for _, o := range s.options {
		if o.obstacle != "" && !slices.Contains(names, o.name) {
			names = append(names, o.name)
		}
	}
	return names
}

// A setup is a config with its options sorted into scopes.
type setup struct {
	path   string
	all    []*option
	global scope
	// implicit has the listener options that follow no listener line.
	implicit    scope
	listeners   []*scope
	bridges     []*scope
	perListener bool
}

func read(path string) (*setup, error) {
	s := &setup{path: path}
	if err := s.readFile(path, true); err != nil {
		return nil, err
	}
	if len(s.all) > 0 && strings.ContainsAny(s.all[0].name+s.all[0].value[:min(1, len(s.all[0].value))], "=[") {
		return nil, fmt.Errorf("%s looks like TOML; name a mosquitto.conf", path)
	}
	return s, nil
}

// readFile starts each file outside any listener or bridge, as Mosquitto does.
func (s *setup) readFile(path string, isMain bool) error {
	text, err := textfile.Read(path)
	if err != nil {
		return err
	}
	listener, bridge, plugin := &s.implicit, new(scope), new(scope)
	number := 0
	for line := range strings.Lines(string(text)) {
		number++
		name, value := cutWord(line)
		if name == "" || name[0] == '#' {
			continue
		}
		o := &option{file: path, line: number, name: strings.ToLower(name), value: value, home: filepath.Dir(s.path)}
		if s.all = append(s.all, o); len(s.all) > maxOptions {
			return fmt.Errorf("%s has more than %d options; check that it is the right file", path, maxOptions)
		}
		switch o.name {
		case "listener":
			listener = new(scope)
			s.listeners = append(s.listeners, listener)
		case "connection":
			bridge = new(scope)
			s.bridges = append(s.bridges, bridge)
		case "plugin", "auth_plugin", "global_plugin", "plugin_load":
			plugin = &o.settings
		case "per_listener_settings":
			s.perListener = slices.Contains([]string{"true", "1"}, strings.ToLower(firstWord(value)))
		case "include_dir":
			if err := s.include(o, isMain); err != nil {
				return err
			}
		}
		owner := s.scopeOf(o.name, listener, bridge, plugin)
		owner.options = append(owner.options, o)
	}
	return nil
}

func (s *setup) scopeOf(name string, listener, bridge, plugin *scope) *scope {
	switch {
	case isPluginSetting(name):
		return plugin
	case name == "port" || name == "bind_address":
		return &s.implicit
	case isOneOf(name, listenerOptions), s.perListener && isOneOf(name, accessOptions):
		return listener
	case isBridgeOption(name):
		return bridge
	default:
		return &s.global
	}
}

func (s *setup) include(o *option, isMain bool) error {
	if o.taken = true; !isMain {
		o.note = "left out: Mosquitto follows it only in the main file"
		return nil
	}
	dir := o.locate(o.value)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("%s:%d: include_dir: %w; import on the machine that has it", o.file, o.line, err)
	}
	slices.SortFunc(entries, func(a, b os.DirEntry) int {
		return cmp.Or(cmp.Compare(strings.ToLower(a.Name()), strings.ToLower(b.Name())), cmp.Compare(a.Name(), b.Name()))
	})
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".conf") {
			if err := s.readFile(filepath.Join(dir, entry.Name()), false); err != nil {
				return err
			}
		}
	}
	return nil
}

func cutWord(text string) (word, rest string) {
	text = strings.TrimSpace(text)
	if end := strings.IndexFunc(text, unicode.IsSpace); end >= 0 {
		return text[:end], strings.TrimSpace(text[end:])
	}
	return text, ""
}

// isOneOf looks for name in a list of words.
func isOneOf(name, words string) bool { return slices.Contains(strings.Fields(words), name) }
