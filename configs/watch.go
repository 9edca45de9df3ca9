package configs

import (
	"context"
	"log/slog"
	"maps"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/limpet-mqtt/limpet/edge/sleep"
	"github.com/limpet-mqtt/limpet/edge/textfile"
)

const (
	// quietTime is how long files must stay the same to count as saved.
	quietTime = 200 * time.Millisecond
	// writerPatience is how long a program that holds a file open for writing,
	// but writes nothing, is waited for.
	writerPatience = 10 * time.Second
	// The files are also compared now and then, because network file systems and
	// new mounts raise no events; more often if there are no events at all.
	slowPoll = 30 * time.Second
	fastPoll = 2 * time.Second
)

// Watcher notices when a config's files change, however they are saved. Events
// are only hints: what counts is whether the contents differ.
type Watcher struct {
	log  *slog.Logger
	wake chan struct{}

	mu     sync.Mutex
	inputs Inputs

	targets atomic.Pointer[targets]

	// The rest belongs to Run.
	notify  *fsnotify.Watcher // nil if the system has none to give
	writers *writers
	poll    time.Duration
}

// NewWatcher returns a Watcher with nothing to watch yet.
func NewWatcher(log *slog.Logger) *Watcher {
	return &Watcher{log: log, wake: make(chan struct{}, 1), poll: slowPoll}
}

// Watch replaces the files to watch, and the contents that count as unchanged.
func (w *Watcher) Watch(inputs Inputs) {
	w.mu.Lock()
	w.inputs = inputs
	w.mu.Unlock()
	w.hint()
}

func (w *Watcher) hint() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Run calls changed, with what the files then held, whenever they differ from
// the watched inputs and have come to rest. It returns when ctx ends.
func (w *Watcher) Run(ctx context.Context, changed func(settled Inputs)) {
	w.writers = newWriters()
	defer w.writers.close()
	if notify, err := fsnotify.NewWatcher(); err != nil {
		w.fallBack(err)
	} else {
		defer func() { _ = notify.Close() }()
		w.notify = notify
		go w.relay(notify)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(w.poll):
		case <-w.wake:
		}
		w.look(ctx, changed)
	}
}

// relay has a goroutine of its own, because fsnotify may hold a lock that Add
// needs until its channels are read.
func (w *Watcher) relay(notify *fsnotify.Watcher) {
	for {
		select {
		case event, open := <-notify.Events:
			if !open {
				return
			}
			if w.targets.Load().concern(event.Name) {
				w.hint()
			}
		case err := <-notify.Errors:
			if err != nil { // events may have been lost
				w.hint()
			}
		}
	}
}

func (w *Watcher) watched() Inputs {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.inputs
}

// look sets the watches before it reads, so that no change falls in between.
func (w *Watcher) look(ctx context.Context, changed func(Inputs)) {
	inputs := w.watched()
	w.aim(inputs)
	if !inputs.Changed() {
		w.writers.busy(w.targets.Load()) // so that its events do not pile up
		return
	}
	// A reload from elsewhere may have taken the change in the meantime.
	if settled := w.settle(ctx, inputs); settled != nil && !maps.Equal(settled, w.watched()) {
		changed(settled)
	}
}

// settle waits for the files to stop changing, and returns what they hold. It
// returns nil if ctx ends first.
func (w *Watcher) settle(ctx context.Context, inputs Inputs) Inputs {
	defer w.writers.forget()
	last, since := inputs.withMatches().current(), time.Now()
	for sleep.For(ctx, quietTime) {
		writing := w.writers.busy(w.targets.Load()) && time.Since(since) < writerPatience
		if now := inputs.withMatches().current(); !maps.Equal(now, last) {
			last, since = now, time.Now()
		} else if !writing {
			return now
		}
	}
	return nil
}

// withMatches adds the files that the include patterns match today.
func (in Inputs) withMatches() Inputs {
	all := maps.Clone(in)
	for key := range in {
		if key.isGlob {
			paths := all.glob(textfile.Host, key.path)
			for _, path := range paths[:min(len(paths), maxConfigFiles)] {
				all[input{path: path}] = digest{}
			}
		}
	}
	return all
}

func (w *Watcher) aim(inputs Inputs) {
	t := targetsOf(inputs)
	w.targets.Store(t)
	w.writers.aim(t)
	if w.notify == nil {
		return
	}
	for _, dir := range w.notify.WatchList() {
		if !t.dirs[dir] {
			_ = w.notify.Remove(dir) // fails if the directory took the watch with it
		}
	}
	for dir := range t.dirs {
		if err := w.notify.Add(dir); err != nil && !os.IsNotExist(err) {
			w.fallBack(err)
		}
	}
	// A directory that was made before its parent was watched raised no event.
	if !maps.Equal(t.dirs, targetsOf(inputs).dirs) {
		w.hint()
	}
}

func (w *Watcher) fallBack(cause error) {
	if w.poll != fastPoll {
		w.poll = fastPoll
		w.log.Warn("cannot watch the config's files, so they are polled; check the fs.inotify limits and that their directories can be listed", "every", fastPoll, "cause", cause)
	}
}
