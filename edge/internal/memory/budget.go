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
func (b *Budget) AllowsProgress(more int64) bool {
	return b.Allows(0, more) || b.Used+more <= b.Max-b.Max/8
}

// Fits reports whether more bytes fit at all.
func (b *Budget) Fits(more int64) bool { return b.Used+more <= b.Max }

// Charge records that n more bytes are held, or fewer if n is negative.
func (b *Budget) Charge(n int64) { b.Used += n }
