package configs

import (
	"context"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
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
	// maxLinks is the kernel's own bound on the symlinks in a path.
	maxLinks = 40
)

// Watcher notices when a config's files change, however they are saved. Events
// are only hints: what counts is whether the contents differ.
type Watcher struct {
	log  *slog.Logger
	wake chan struct{}

	mu     sync.Mutex
	inputs Inputs

	// The rest belongs to Run.
	notify *fsnotify.Watcher // nil if the system has none to give
	names  map[string]bool   // the paths whose events matter
	globs  []string
	poll   time.Duration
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
	var events <-chan fsnotify.Event
	var failures <-chan error
	if notify, err := fsnotify.NewWatcher(); err != nil {
		w.fallBack(err)
	} else {
		defer func() { _ = notify.Close() }()
		w.notify, events, failures = notify, notify.Events, notify.Errors
	}
	poll := time.NewTimer(w.poll)
	defer poll.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-events:
			if w.concerns(event.Name) {
				w.hint()
			}
		case <-failures: // events were lost
			w.hint()
		case <-poll.C:
			w.hint()
		case <-w.wake:
			w.look(ctx, changed)
			poll.Reset(w.poll)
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
		return
	}
	// A reload from elsewhere may have taken the change in the meantime.
	if settled := settle(ctx, inputs); settled != nil && !maps.Equal(settled, w.watched()) {
		changed(settled)
	}
}

// settle waits for the files to stop changing, and returns what they hold. It
// returns nil if ctx ends first.
func settle(ctx context.Context, inputs Inputs) Inputs {
	last, since := inputs.withMatches().current(), time.Now()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(quietTime):
		}
		writing := time.Since(since) < writerPatience && last.anyOpenForWriting()
		if now := inputs.withMatches().current(); !maps.Equal(now, last) {
			last, since = now, time.Now()
		} else if !writing {
			return now
		}
	}
}

// withMatches adds the files that the include patterns match today.
func (in Inputs) withMatches() Inputs {
	all := maps.Clone(in)
	for key := range in {
		if key.isGlob {
			paths := all.glob(key.path)
			for _, path := range paths[:min(len(paths), maxConfigFiles)] {
				all[input{path: path}] = digest{}
			}
		}
	}
	return all
}

func (in Inputs) anyOpenForWriting() bool {
	for key := range in {
		if !key.isGlob && isOpenForWriting(key.path) {
			return true
		}
	}
	return false
}

// aim watches the directory of every name that leads to an input. A watch on
// the file itself would die with the first save by rename.
func (w *Watcher) aim(inputs Inputs) {
	if w.notify == nil {
		return
	}
	w.names, w.globs = map[string]bool{}, nil
	dirs := map[string]bool{}
	for key := range inputs {
		if !key.isGlob {
			w.follow(key.path, dirs)
			continue
		}
		parents, _ := filepath.Glob(filepath.Dir(key.path))
		for _, parent := range append(parents, filepath.Dir(key.path)) {
			if dir := w.follow(parent, dirs); dir != "" {
				dirs[dir] = true
				w.globs = append(w.globs, filepath.Join(escapeGlob(dir), filepath.Base(key.path)))
			}
		}
	}
	for _, dir := range w.notify.WatchList() {
		if !dirs[dir] {
			_ = w.notify.Remove(dir) // fails if the directory took the watch with it
		}
	}
	for dir := range dirs {
		w.names[dir] = true
		if err := w.notify.Add(dir); err != nil && !os.IsNotExist(err) {
			w.fallBack(err)
		}
	}
}

// follow walks a path as the kernel does, and notes each symlink on the way and
// the last name, or the first that is missing. It returns the real path, or "".
func (w *Watcher) follow(path string, dirs map[string]bool) string {
	reached, ahead := "/", strings.Split(path, "/")
	for links := 0; len(ahead) > 0 && links < maxLinks; {
		name := filepath.Join(reached, ahead[0])
		ahead = ahead[1:]
		_, missing := os.Lstat(name)
		target, notLink := os.Readlink(name)
		if missing != nil || notLink == nil || len(ahead) == 0 {
			w.names[name], dirs[reached] = true, true
		}
		switch {
		case missing != nil:
			return ""
		case notLink != nil:
			reached = name
		case filepath.IsAbs(target):
			reached = "/"
			fallthrough
		default:
			ahead = append(strings.Split(target, "/"), ahead...)
			links++
		}
	}
	return reached
}

func (w *Watcher) concerns(name string) bool {
	name = filepath.Clean(name)
	return w.names[name] || slices.ContainsFunc(w.globs, func(pattern string) bool {
		return len(matching(pattern, []string{name})) > 0
	})
}

func (w *Watcher) fallBack(cause error) {
	if w.poll != fastPoll {
		w.poll = fastPoll
		w.log.Warn("cannot watch the config's files, so they are polled; check the fs.inotify limits and that their directories can be listed", "every", fastPoll, "cause", cause)
	}
}
