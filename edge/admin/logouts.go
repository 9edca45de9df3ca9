package admin

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/limpet-mqtt/limpet/wal/atomicfile"
)

const (
	logoutsName = "logouts.json"
	logoutsMax  = 256 // for each role
)

// logouts is the cookies that have been given up, kept in the data directory.
type logouts struct {
	path string

	mu     sync.Mutex
	byRole [admin + 1]roleLogouts
}

type roleLogouts struct {
	// Expiries is by nonce, in Unix seconds.
	Expiries map[string]int64 `json:"expiries,omitempty"`
	// Floor ends every cookie that expires by then, which makes up for the
	// entries that there was no room for.
	Floor int64 `json:"floor,omitempty"`
}

// loadLogouts ends every login so far if it cannot tell which were given up.
func loadLogouts(path string) *logouts {
	l := &logouts{path: path}
	if text, err := os.ReadFile(path); !os.IsNotExist(err) && json.Unmarshal(text, &l.byRole) != nil {
		for r := range l.byRole {
			l.byRole[r] = roleLogouts{Floor: time.Now().Add(loginLifetime).Unix() - 1}
		}
	}
	return l
}

func (l *logouts) has(c cookie) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, listed := l.byRole[c.role].Expiries[c.nonce]
	return listed || c.expiry <= l.byRole[c.role].Floor
}

// add ends a cookie at once. If it fails, that lasts only until a restart.
func (l *logouts) add(c cookie) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := &l.byRole[c.role]
	if own.Expiries == nil {
		own.Expiries = map[string]int64{}
	}
	own.Expiries[c.nonce] = c.expiry
	if len(own.Expiries) > logoutsMax {
		own.Floor = slices.Min(slices.Collect(maps.Values(own.Expiries)))
		maps.DeleteFunc(own.Expiries, func(_ string, expiry int64) bool { return expiry <= own.Floor })
	}
	text, err := json.Marshal(l.byRole)
	if err != nil {
		return err
	}
	return atomicfile.Replace(l.path, text)
}
