package mosquitto

import (
	"path/filepath"
	"slices"
	"strings"
)

// plugins turns the plugins that come with Mosquitto 2.1 into the options that
// they replace. Any other is an obstacle, as it may have limited access.
func (t *translation) plugins() {
	loaded := map[string]*option{}
	for _, o := range t.global.takeAll("plugin_load") {
		loaded[firstWord(o.value)] = o
		o.takeSettings()
	}
	for _, s := range slices.Concat([]*scope{&t.global, &t.implicit}, t.listeners) {
		for _, o := range s.takeAll("plugin", "auth_plugin", "global_plugin") {
			t.usePlugin(s, o, o, o.value)
		}
		for _, o := range s.takeAll("plugin_use") {
			plugin := loaded[o.value]
			if plugin == nil {
				t.refuse(o, "the name in a plugin_load line")
				continue
			}
			_, path := cutWord(plugin.value)
			t.usePlugin(s, o, plugin, path)
		}
	}
}

// usePlugin applies to s, on behalf of the line use, the plugin that the line plugin loaded.
func (t *translation) usePlugin(s *scope, use, plugin *option, path string) {
	plugin.takeSettings()
	switch name := strings.TrimSuffix(strings.TrimPrefix(filepath.Base(path), "mosquitto_"), ".so"); name {
	case "password_file", "acl_file":
		file := plugin.settings.peek("plugin_opt_"+name, "auth_opt_"+name)
		switch {
		case file == nil:
			t.refuse(plugin, "a plugin_opt_"+name+" line below it")
		case s.peek(accessFileOptions(name)...) != nil:
			use.block("Limpet takes one " + name + " for a listener; join the two files")
		default:
			s.options = append(s.options, file)
		}
	case "persist_sqlite":
		t.usesSQLite = true
		use.note = "Limpet has its own store, and does not read this plugin's database"
	default:
		use.block("Limpet has no plugins; move the users and their rights into a password file and an ACL file")
	}
}

func (o *option) takeSettings() {
	for _, setting := range o.settings.options {
		setting.taken = true
	}
}

// accessFileOptions lists the names by which password_file or acl_file can be set.
func accessFileOptions(name string) []string {
	return []string{name, "plugin_opt_" + name, "auth_opt_" + name}
}

func isPluginSetting(name string) bool {
	return strings.HasPrefix(name, "plugin_opt_") || strings.HasPrefix(name, "auth_opt_")
}
