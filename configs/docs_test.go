package configs

import (
	"encoding/base64"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/configs/internal/bind"
)

var (
	tomlBlock    = regexp.MustCompile("(?ms)^ *```toml\n(.*?)^ *```")
	fileKey      = regexp.MustCompile(`^(\s*(\w+)_file\s*=\s*)"[^"]+"`)
	variable     = regexp.MustCompile(`\$\{(\w+)\}`)
	commentedKey = regexp.MustCompile(`(?m)^# (\w+ = |\[)`)
	keyRow       = regexp.MustCompile("(?m)^\\| `([a-z0-9_.]+)` \\| (.*?) \\| (yes|restart) \\| .+ \\|$")
)

// surroundings completes an example that shows only part of a block.
var surroundings = [][2]string{
	{"[[bridge.", "[[bridge]]\nname = \"b\"\nurls = [\"mqtt://127.0.0.1:1\"]\n"},
	{"[[serial.field", "[[serial]]\nname = \"s\"\nport = \"/dev/s\"\nformat = \"json\"\n"},
	{"[[serial.device.", "[[serial]]\nname = \"s\"\nport = \"/dev/s\"\nformat = \"modbus\"\n[[serial.device]]\nname = \"d\"\nunit_id = 1\n"},
	{"[[serial.device]", "[[serial]]\nname = \"s\"\nport = \"/dev/s\"\nformat = \"modbus\"\n"},
}

// loadExample supplies the files and variables that an example names, loads it,
// and checks that what 'check --print' shows for it loads to the same.
func loadExample(t *testing.T, text string) {
	t.Helper()
	s := site{t, t.TempDir()}
	secret := base64.StdEncoding.EncodeToString([]byte("a secret of thirty-two bytes, ok"))
	s.writeKeyPair("pair", tomorrow())
	s.write("passwords", passwordLine("ann", "a"))
	s.write("acl", "pattern #\n")
	s.write("secret", secret)
	s.writeFleetKey()
	for _, name := range variable.FindAllStringSubmatch(text, -1) {
		t.Setenv(name[1], secret)
	}
	s.write("limpet.toml", withOwnFiles(text))
	printed := s.load().String()
	s.write("limpet.toml", strings.ReplaceAll(printed, `"(hidden)"`, `"`+secret+`"`))
	if again := s.load().String(); again != printed {
		t.Errorf("printed as\n%s\nand then as\n%s", printed, again)
	}
}

func withOwnFiles(text string) string {
	var out strings.Builder
	header := ""
	for line := range strings.Lines(text) {
		if trimmed := strings.TrimSpace(line); strings.HasPrefix(trimmed, "[") {
			if i := slices.IndexFunc(surroundings, func(s [2]string) bool { return strings.HasPrefix(trimmed, s[0]) }); i >= 0 && header == "" {
				out.WriteString(surroundings[i][1])
			}
			header = trimmed
		}
		if key := fileKey.FindStringSubmatch(line); key != nil {
			file := map[string]string{"password": "passwords", "acl": "acl", "token": "secret", "key": "pair.key", "public_key": "fleet.pub"}[key[2]]
			if file == "" {
				file = "pair.crt"
			} else if file == "passwords" && strings.Contains(header, "bridge") {
				file = "secret"
			}
			line = key[1] + `"` + file + "\"\n"
		}
		out.WriteString(line)
	}
	return out.String()
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEveryExampleLoads(t *testing.T) {
	examples := map[string][]string{
		"limpet.toml, uncommented": {commentedKey.ReplaceAllString(readFile(t, "limpet.toml"), "$1")},
	}
	collect := func(path string, _ fs.DirEntry, err error) error {
		if path == "profiles" {
			return fs.SkipDir // These are parts of a block, and have a test of their own.
		}
		switch filepath.Ext(path) {
		case ".toml":
			examples[path] = []string{readFile(t, path)}
		case ".md":
			for _, block := range tomlBlock.FindAllStringSubmatch(readFile(t, path), -1) {
				examples[path] = append(examples[path], block[1])
			}
		}
		return err
	}
	pages, _ := filepath.Glob("../*.md")
	for _, root := range append(pages, ".", "../docs") {
		if err := filepath.WalkDir(root, collect); err != nil {
			t.Error(err)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(examples)) {
		for _, text := range examples[path] {
			t.Run(path, func(t *testing.T) {
				t.Log("\n" + text)
				loadExample(t, text)
			})
		}
	}
}

// defaultsByKey prints a config that has one of each block, with nothing set.
func defaultsByKey(t *testing.T) map[string]string {
	l := newLoader(Source{File: "/limpet.toml"})
	l.saved = map[string]string{"/limpet.toml": "[fleet]\n[[listener]]\n[[bridge]]\n[[bridge.out]]\n[[bridge.in]]\n" +
		"[[serial]]\n[[serial.field]]\n[[serial.device]]\n[[serial.device.point]]\n"}
	if !l.decode() || len(l.problems) > 0 {
		t.Fatal(l.problems)
	}
	defaults := map[string]string{}
	for _, section := range bind.Sections(l.config) {
		for _, entry := range section.Entries {
			defaults[strings.TrimPrefix(section.Name+"."+entry.Key, ".")] = entry.Value
		}
	}
	delete(defaults, "node_id")
	delete(defaults, "storage.dir")
	return defaults
}

func TestTheReferenceListsEveryKeyWithItsDefault(t *testing.T) {
	documented := map[string]string{}
	pages, _ := filepath.Glob("../docs/*.md")
	var manual strings.Builder
	for _, page := range pages {
		manual.WriteString(readFile(t, page))
	}
	for _, row := range keyRow.FindAllStringSubmatch(manual.String(), -1) {
		documented[row[1]] = row[2]
		if needsRestart := row[1] == "storage.dir"; needsRestart != (row[3] == "restart") {
			t.Errorf("the manual says %q on whether %s reloads", row[3], row[1])
		}
	}
	defaults := defaultsByKey(t)
	keys := bind.Keys(reflect.TypeFor[Config]())
	for _, key := range keys {
		// The rules of both directions share their rows.
		row := strings.Replace(key, "bridge.in.", "bridge.out.", 1)
		if got, ok := documented[row]; !ok {
			t.Errorf("the manual has no row for %s", key)
		} else if want := defaults[key]; want != "" && got != "`"+want+"`" {
			t.Errorf("the manual gives %s as the default of %s, which is %s", got, key, want)
		}
	}
	for row := range documented {
		if !slices.Contains(keys, row) {
			t.Errorf("the manual has a row for %s, which is no key", row)
		}
	}
}
