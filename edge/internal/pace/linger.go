package pace

import "time"

// lingerMax keeps one stalled sync from delaying the next as well.
const lingerMax = 10 * time.Millisecond

// Linger holds the next commit, briefly, for the hurried publishers that the last
// one released. Without it the quickest of them would start a commit alone, and
// the rest would need two syncs for every window.
type Linger struct {
	until    time.Duration
	expected int
}

// Start expects so many messages, for half the time that a sync takes.
func (l *Linger) Start(now time.Duration, expected int, lastSync time.Duration) {
	*l = Linger{now + min(lastSync/2, lingerMax), expected}
}

// Arrived counts a message.
func (l *Linger) Arrived() { l.expected = max(0, l.expected-1) }

// Until returns the earliest time for the next commit.
func (l *Linger) Until() time.Duration {
	if l.expected == 0 {
		return 0
	}
	return l.until
}
