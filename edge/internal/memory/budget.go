// Package memory holds the broker's memory budget and the containers that it
// reuses instead of allocating. None of it is safe for concurrent use.
package memory

// modestBytes is what a client may hold and still count as a light user.
const modestBytes = 16 << 10

// Budget is the one account to which all that clients make the broker hold is
// charged. Its last quarter is kept for light users, so that a few greedy
// clients cannot lock the others out.
type Budget struct {
	Used, Max int64
	links     int64 // the part of Used that TLS and WebSocket links keep
}

// Allows reports whether a client that holds held bytes may have more.
func (b *Budget) Allows(held, more int64) bool {
	if held+more <= modestBytes {
		return b.Fits(more)
	}
	return b.Used+more <= b.Max-b.Max/4
}

// AllowsProgress is Allows for a client that needs more before it can let go of
// what it has.
func (b *Budget) AllowsProgress(more int64) bool { return b.Allows(0, more) || b.Spares(more) }

// Spares reports whether more bytes would leave light users half of what is kept for them.
func (b *Budget) Spares(more int64) bool { return b.Used+more <= b.Max-b.Max/8 }

// Fits reports whether more bytes fit at all.
func (b *Budget) Fits(more int64) bool { return b.Used+more <= b.Max }

// Links are held for as long as their clients like, however idle, so they have a
// share of the budget. Clients are admitted up to less than that, so that one more
// can still be greeted: to learn why it is refused, or to take over its dead link.

// AllowsLinks reports whether links may keep more bytes between them.
func (b *Budget) AllowsLinks(more int64) bool { return b.links+more <= b.Max/8*5 }

// AdmitsLink reports whether a link that has been charged may stay.
func (b *Budget) AdmitsLink() bool { return b.links <= b.Max/16*9 }

// ChargeLink is Charge for what a link keeps.
func (b *Budget) ChargeLink(n int64) {
	b.links += n
	b.Charge(n)
}

// Charge records that n more bytes are held, or fewer if n is negative.
func (b *Budget) Charge(n int64) { b.Used += n }

// LargestPacket returns the size of the largest packet that a total has room for.
func LargestPacket(total int64) int64 { return total / 16 }

// NewBudget returns a budget of total bytes.
func NewBudget(total int64) *Budget { return &Budget{Max: total} }
