package tty

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/limpet-mqtt/limpet/serialio/internal/wire"
)

// Finder shares out a machine's devices among those who want one. It would
// rather give none than one that may be somebody else's.
type Finder struct {
	system System

	mu      sync.Mutex
	seekers []*Seeker
}

// Seeker is one claim on a device. The Finder's lock guards it.
type Seeker struct {
	finder   *Finder
	name     string
	selector Selector
	// holds is the path of the device in use, if any.
	holds string
	// known is the adapter last used, which is followed to whatever name it gets.
	known Adapter
	// hadTwin says that known was not the only one of its kind.
	hadTwin bool
}

// NewFinder returns a Finder with no seekers.
func NewFinder(system System) *Finder { return &Finder{system: system} }

// Seek registers a claim, which counts against others from now until Withdraw. The
// zero Selector claims nothing.
func (f *Finder) Seek(name string, selector Selector) *Seeker {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := &Seeker{finder: f, name: name, selector: selector}
	f.seekers = append(f.seekers, s)
	return s
}

// Withdraw ends the claim.
func (s *Seeker) Withdraw() {
	s.finder.mu.Lock()
	defer s.finder.mu.Unlock()
	s.finder.seekers = slices.DeleteFunc(s.finder.seekers, func(other *Seeker) bool { return other == s })
}

// Release says that the device from Take is no longer in use.
func (s *Seeker) Release() {
	s.finder.mu.Lock()
	defer s.finder.mu.Unlock()
	s.holds = ""
}

// Take returns the path of the seeker's device. Its error is a *wire.Problem.
func (s *Seeker) Take() (string, error) {
	usb := s.finder.system.usbPorts()
	s.finder.mu.Lock()
	defer s.finder.mu.Unlock()
	path := s.follow(usb)
	if path == "" {
		var err error
		if path, err = s.choose(usb); err != nil {
			return "", err
		}
	}
	s.holds = path
	if s.selector.precision() != exact {
		s.known = adapterAt(usb, path)
		s.hadTwin = len(alikePorts(usb, s.known)) > 1
	}
	return path, nil
}

// follow returns the present path of the known adapter, or "".
func (s *Seeker) follow(usb []Port) string {
	alike := alikePorts(usb, s.known)
	for _, p := range alike {
		moved := len(alike) == 1 && !s.hadTwin && !slices.ContainsFunc(s.others(), func(o *Seeker) bool { return o.known.Alike(s.known) })
		if (p.Adapter == s.known || moved) && s.owner(usb, p.Path, true) == nil {
			return p.Path
		}
	}
	return ""
}

func (s *Seeker) choose(usb []Port) (string, error) {
	var free []string
	problem := s.absence()
	for _, path := range s.selector.matches(usb) {
		owner := s.owner(usb, path, false)
		if owner == nil {
			free = append(free, path)
			continue
		}
		problem = trouble(fmt.Sprintf("%s may be the device of the port %q", path, owner.name), stableNameCure)
	}
	switch len(free) {
	case 0:
		return "", problem
	case 1:
		return free[0], nil
	}
	return "", trouble(fmt.Sprintf("%s matches %s", s.selector, strings.Join(free, " and ")), stableNameCure)
}

const stableNameCure = "give each port a name that only its device has, from `limpet serial list`"

func (s *Seeker) absence() *wire.Problem {
	if s.selector.path == "" || s.selector.precision() == loose {
		return missing("nothing matches " + s.selector.String())
	}
	if _, err := os.Stat(s.selector.path); err != nil {
		return diagnose(s.selector.path, err)
	}
	return missing(s.selector.path + " is not there")
}

// owner returns a seeker whose claim on path is at least as good as this one's.
// Having used the adapter before beats all but an exact name.
func (s *Seeker) owner(usb []Port, path string, familiar bool) *Seeker {
	adapter, own := adapterAt(usb, path), s.selector.precision()
	for _, other := range s.others() {
		if other.holds == path {
			return other
		}
		if other.holds != "" || own == exact {
			continue
		}
		theirs := other.selector.precision()
		outranks := theirs == exact || !familiar && (theirs > own || theirs == loose && own == loose)
		if outranks && slices.Contains(other.selector.matches(usb), path) || !familiar && other.known.Alike(adapter) {
			return other
		}
	}
	return nil
}

func (s *Seeker) others() []*Seeker {
	return slices.DeleteFunc(slices.Clone(s.finder.seekers), func(other *Seeker) bool { return other == s })
}

func adapterAt(usb []Port, path string) Adapter {
	if i := slices.IndexFunc(usb, func(p Port) bool { return p.Path == path }); i >= 0 {
		return usb[i].Adapter
	}
	return Adapter{}
}

func alikePorts(usb []Port, a Adapter) []Port {
	return slices.DeleteFunc(slices.Clone(usb), func(p Port) bool { return !p.Adapter.Alike(a) })
}
