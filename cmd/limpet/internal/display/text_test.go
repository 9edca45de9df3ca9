package display

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestAShellReadsAQuotedNameBack(t *testing.T) {
	bash, err := exec.LookPath("bash")
	if err != nil && os.Getenv("LIMPET_TEST_ALL") == "1" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("bash is not installed")
	}
	for _, name := range []string{"", " a", "a\tb\n", "it's\x1b[2J", "\\n\x7fa", "$'x'", "ü\u009b\u202e\U000e0001", "\xff1"} {
		cmd := exec.Command(bash, "-c", "printf %s "+Name(name))
		cmd.Env = []string{"LC_ALL=C.UTF-8"}
		if got, err := cmd.Output(); err != nil || string(got) != name || strings.ContainsFunc(Name(name), unprintable) {
			t.Errorf("%q is shown as %s and read as %q (%v)", name, Name(name), got, err)
		}
	}
}

func TestQuantities(t *testing.T) {
	for _, c := range [][2]string{
		{size(0), "0 B"}, {size(1536), "1.5 KiB"}, {size(1<<20 - 1), "1 MiB"}, {size(256 << 20), "256 MiB"}, {size(1<<63 - 1), "8 EiB"},
		{span(-1), "0s"}, {span(59.9), "59s"}, {span(61), "1m1s"}, {span(7200), "2h"}, {span(90000), "1d1h"},
		{Clip("äöü", 3), "äöü"}, {Clip("äöüß", 3), "äö…"}, {Name("a b/ü"), "a b/ü"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
