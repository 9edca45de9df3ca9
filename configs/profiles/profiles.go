// Package profiles holds the built-in device profiles. Each is a file of the keys
// that a [[serial]] or [[serial.device]] block would have, as a user's own is.
package profiles

import (
	"embed"
	"strings"
)

const extension = ".toml"

//go:embed *.toml
var files embed.FS

// Names lists the profiles, sorted.
func Names() (names []string) {
	entries, _ := files.ReadDir(".") // It is built in.
	for _, entry := range entries {
		names = append(names, strings.TrimSuffix(entry.Name(), extension))
	}
	return names
}

// Text returns a profile's file.
func Text(name string) (text string, found bool) {
	data, err := files.ReadFile(strings.ToLower(name) + extension)
	return string(data), err == nil
}

// Title returns the first line of a profile, which names its device.
func Title(name string) string {
	text, _ := Text(name)
	title, _, _ := strings.Cut(text, "\n")
	return strings.TrimPrefix(title, "# ")
}
