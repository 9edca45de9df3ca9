// Package memory holds the broker's memory budget and the containers that it
// reuses instead of allocating. None of it is safe for concurrent use.
package memory

import "math/bits"

// Budget is limits.max_memory, in four accounts of fixed size. Emptying one never
// takes bytes from it or from one above it, so none can deadlock.
type Budget struct {
	// State holds sessions, subscriptions and connections. Newcomers are refused.
	State Account
	// Input holds unfinished packets, uncommitted messages and unsent replies.
	// Reading stops.
	Input Account
	// Queued holds the bodies of queued messages. They overflow to disk.
	Queued Account
	// Transit holds output and in-process deliveries. They wait in line.
	Transit Account

	Max int64
}

const (
	// diskCopies is how many of a packet the jobs that write and read the disk work on.
	diskCopies = 4
	// spareBytes is what the program leaves of the 20 MiB that it may take beside the budget.
	spareBytes = 3 << 20
)

// Resize divides a new total among the accounts. State leaves a third of its part to
// garbage, as the collector takes the longer the more sessions it has to trace.
func (b *Budget) Resize(total, largestPacket int64) {
	share := max(total/32, Cost(int(largestPacket)))
	b.Max = total
	b.Input.Max = 3 * share
	b.Queued.Max = 2 * share
	b.Transit.Max = 2 * share
	rest := total - 7*share
	b.State.Max = min(rest, (rest+spareBytes-diskCopies*largestPacket)/3*2)
}

// LargestPacket returns the size of which a total has room for three in Input and
// two in Transit, in the buffers that they would get.
func LargestPacket(total int64) int64 {
	if share := total / 16; share >= 1<<largestShift {
		return share
	}
	return 1 << bits.Len64(uint64(total)/32)
}

// Used returns what all accounts hold.
func (b *Budget) Used() int64 { return b.State.Used + b.Input.Used + b.Queued.Used + b.Transit.Used }

// Admits reports whether State has more bytes for a newcomer, and Spares for a
// client that it has admitted. The last bytes are for reading a CONNECT, so that a
// client can learn why it is refused, or take over its own dead connection.
func (b *Budget) Admits(more int64) bool { return b.Spares(more + b.greeting()) }

// Spares is described at Admits.
func (b *Budget) Spares(more int64) bool { return b.State.Fits(more + b.greeting()) }

func (b *Budget) greeting() int64 { return max(b.State.Max/64, 32<<10) }

// Account is one share of a Budget.
type Account struct{ Used, Max int64 }

// Fits reports whether more bytes are free.
func (a *Account) Fits(more int64) bool { return a.Used+more <= a.Max }

// Allows reports whether one that holds held bytes may have more. This is a
// dynamic threshold, as in a switch's buffer: the fuller the account, the less each
// may hold. One alone gets 38%, and a hundred together 90%. A grant also leaves as
// much again, up to an eighth, so there is always room for something smaller.
func (a *Account) Allows(held, more int64) bool {
	freeKiB := (a.Max - a.Used) >> 10
	return a.Fits(more+min(more, a.Max>>3)) && (held>>10)*(a.Max>>10) <= freeKiB*freeKiB
}

// Charge records that n more bytes are held, or fewer if n is negative.
func (a *Account) Charge(n int64) { a.Used += n }

// Recharge charges the difference between *charged and what is held now.
func (a *Account) Recharge(charged *int32, now int) {
	a.Used += int64(now) - int64(*charged)
	*charged = int32(now)
}
