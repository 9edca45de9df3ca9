package serialio

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/limpet-mqtt/limpet/edge"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startManager(t *testing.T) (*Manager, *edge.Broker) {
	settings, log := edge.DefaultSettings(), slog.New(slog.DiscardHandler)
	settings.Storage.Dir = t.TempDir()
	broker, err := edge.Open(edge.Options{Settings: settings, Log: log})
	must(t, err)
	ctx, stop := context.WithCancel(context.Background())
	go broker.Serve(ctx)
	m := NewManager(broker, log)
	t.Cleanup(func() {
		m.Close()
		must(t, broker.Shutdown(ctx))
		stop()
	})
	return m, broker
}

// Apply is Prepare and Commit.
func (m *Manager) Apply(ctx context.Context, all []Settings) (changes []string, err error) {
	change, err := m.Prepare(ctx, all)
	if err != nil {
		return nil, err
	}
	return change.Commit(), nil
}

func awaitStatus(t *testing.T, m *Manager, done func(Status) bool) Status {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(m.Status()[0]); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out at %+v", m.Status()[0])
		}
	}
	return m.Status()[0]
}

func TestApplyTouchesOnlyWhatChanged(t *testing.T) {
	m, broker := startManager(t)
	a, b := csvSettings(), modbusSettings()
	a.Port, b.Name, b.Port = filepath.Join(t.TempDir(), "a"), "b", filepath.Join(t.TempDir(), "b")
	apply := func(want string, all ...Settings) {
		t.Helper()
		if changes, err := m.Apply(t.Context(), all); err != nil || strings.Join(changes, ", ") != want {
			t.Errorf("got %q, %v; want %s", changes, err, want)
		}
	}
	apply("serial a added, serial b added", a, b)
	apply("", a, b)
	a.Topic, b.Baud = "new", 2400
	apply("serial a changed, serial b changed and reopened", a, b)
	if _, err := m.Apply(t.Context(), []Settings{b, b}); err == nil || len(m.Status()) != 2 {
		t.Errorf("a bad config gave %v and left %d ports", err, len(m.Status()))
	}
	aborted, err := m.Prepare(t.Context(), nil)
	must(t, err)
	if aborted.Abort(); aborted.Commit() != nil || len(m.Status()) != 2 {
		t.Errorf("a change that was given up left %d ports", len(m.Status()))
	}
	apply("serial a removed", b)
	if ids, err := broker.SessionIDs(t.Context(), "$serial/"); err != nil || !slices.Equal(ids, []string{"$serial/b"}) {
		t.Errorf("sessions: %q, %v", ids, err)
	}
	m.Close()
	if _, err := m.Apply(t.Context(), []Settings{a}); !errors.Is(err, edge.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestReloadsLoseNoReading(t *testing.T) {
	const lines = 500
	sensor, port, err := pty.Open()
	must(t, err)
	defer func() { must(t, errors.Join(sensor.Close(), port.Close())) }()
	m, _ := startManager(t)
	s := csvSettings()
	s.Port, s.Columns = port.Name(), []string{"t", "h"}
	_, err = m.Apply(t.Context(), []Settings{s})
	must(t, err)
	awaitStatus(t, m, func(s Status) bool { return s.State == Online })
	for range lines {
		for _, half := range []string{"23.5,", "41\n"} {
			_, err = sensor.WriteString(half)
			must(t, err)
			s.Retain = !s.Retain
			_, err = m.Apply(t.Context(), []Settings{s})
			must(t, err)
		}
	}
	got := awaitStatus(t, m, func(s Status) bool { return s.Published+s.Rejects >= lines })
	if got.Rejects != 0 || got.Opens != 1 || got.LastReading.Text != `{"t":23.5,"h":41}` {
		t.Errorf("%+v", got)
	}
}

func TestStaleCommands(t *testing.T) {
	p := plan{Settings: csvSettings()}
	if _, err := p.commandDeadline(edge.Delivery{Age: p.CommandTimeout}); err == nil {
		t.Error("a command as old as command_timeout is obeyed")
	}
	for _, d := range []edge.Delivery{
		{Age: p.CommandTimeout / 2, Message: edge.Message{Waited: p.CommandTimeout / 2}},
		{Age: time.Second, Message: edge.Message{Waited: edge.Never}},
	} {
		patient := plan{Settings: Settings{CommandTimeout: edge.Never}}
		if deadline, err := patient.commandDeadline(d); err != nil || time.Until(deadline) < time.Hour {
			t.Errorf(`with "never": %+v gave %v`, d, err)
		}
		if _, err := p.commandDeadline(d); err == nil {
			t.Errorf("%+v is obeyed", d)
		}
	}
	for left, d := range map[time.Duration]edge.Delivery{
		2 * time.Second: {Age: p.CommandTimeout - 2*time.Second},
		time.Second:     {Message: edge.Message{Expiry: time.Second}},
	} {
		if deadline, err := p.commandDeadline(d); err != nil || time.Until(deadline) > left {
			t.Errorf("%+v: got %v, %v", d, time.Until(deadline), err)
		}
	}
}
