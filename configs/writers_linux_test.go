package configs

import (
	"os"
	"testing"
)

// A service does not own its config, so it gets no lease and has only the events.
func TestEventsAloneTellAWriter(t *testing.T) {
	s := newSite(t, quiet)
	w, targets := newWriters(), targetsOf(s.load().Inputs)
	defer w.close()
	w.aim(targets)
	f, err := os.Create(s.path("limpet.toml"))
	s.check(err)
	during := w.busy(targets) && w.open[s.path("limpet.toml")]
	s.check(f.Close())
	s.write("neighbour", "noise")
	if after := w.busy(targets); !during || after {
		t.Errorf("busy during the write: %v; after it: %v", during, after)
	}
}
