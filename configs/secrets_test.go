package configs

import (
	"fmt"
	"strings"
	"testing"
)

func TestNoProblemQuotesAVariable(t *testing.T) {
	bridge := func(keys string) string { return fmt.Sprintf(oneBridge, keys) }
	for _, text := range []string{
		`log.level = "${V}"`, `limits.max_sessions = "${V}"`, `storage.timeout = "${V}"`, `storage.durability = "${V}"`,
		`include = ["${V}"]`, `auth.acl_file = "${V}"`, "[[listener]]\naddress = \"localhost:${V}\"",
		bridge(`password_file = "${V}"`), bridge(`keep_alive = "${V}"`), bridge(`protocol_version = "${V}"`),
		"[[bridge]]\nname = \"b\"\nurls = [\"mqtt://a\", \"${V}://b\"]",
	} {
		for _, value := range []string{"Zq7", `Zq7"Zq7\Zq7`, strings.Repeat("Zq7", 50)} {
			s := newSite(t, text)
			s.write("environment", "V='"+value+"'")
			if got := s.problems(); strings.Contains(strings.ToLower(got), "zq7") || !strings.Contains(got, "${V}") {
				t.Errorf("%s:\n%s", text, got)
			}
		}
	}
}

func TestATerminalIsToldWhatIsWrongWithAVariable(t *testing.T) {
	s := newSite(t, `log.level = "${V}"`)
	s.write("environment", "V=loud")
	if _, err := Load(Source{File: s.path("limpet.toml"), ShowVariables: true}); err == nil || !strings.Contains(err.Error(), `"loud" is unknown`) {
		t.Errorf("got %v", err)
	}
}

func TestSecretsAreHiddenInEverySpelling(t *testing.T) {
	const secret = `Open "Sesame" & <all> the forty thieves`
	text := fmt.Sprintf("%s, %[1]q, %.20[1]q, %s and hunter2hunter2, true", secret, strings.ToLower(secret))
	want := `(hidden), "(hidden)", "(hidden)", (hidden) and (hidden), true`
	if got := secretsOf([]string{secret, "true", ""}).With(secretsOf([]string{" hunter2 "})).Hide(text); got != want {
		t.Errorf("got %s", got)
	}
}
