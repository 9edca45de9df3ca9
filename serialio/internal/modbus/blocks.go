package modbus

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Unit is one device on the line.
type Unit struct {
	ID       byte
	Interval time.Duration
	// MaxGap is how many unlisted addresses a read may span. Many units refuse any.
	MaxGap        int
	MaxRegisters  int
	WriteMultiple bool
	// Points holds at least one that is not WriteOnly.
	Points []Point
}

// span is a run of addresses.
type span struct {
	table        Table
	start, count int
}

func (s span) end() int { return s.start + s.count }

func (s span) dataBytes() int {
	if s.table.HoldsBits() {
		return (s.count + 7) / 8
	}
	return 2 * s.count
}

func (s span) String() string {
	if s.count == 1 {
		return fmt.Sprintf("%s %d", s.table, s.start)
	}
	return fmt.Sprintf("%s %d-%d", s.table, s.start, s.end()-1)
}

// block is one read, and the indexes of the points that it serves.
type block struct {
	span
	points []int
}

// blocks groups neighbouring points. No point is split between two reads, which
// could catch a counter's halves on either side of a carry.
func (u *Unit) blocks() (blocks []block) {
	var order []int
	for i := range u.Points {
		if !u.Points[i].WriteOnly {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(u.Points[a].Table, u.Points[b].Table), cmp.Compare(u.Points[a].Address, u.Points[b].Address))
	})
	for _, i := range order {
		s := u.Points[i].span()
		if len(blocks) == 0 || !u.joins(blocks[len(blocks)-1].span, s) {
			blocks = append(blocks, block{span: s})
		}
		last := &blocks[len(blocks)-1]
		last.count = max(last.count, s.end()-last.start)
		last.points = append(last.points, i)
	}
	return blocks
}

func (u *Unit) joins(block, next span) bool {
	limit := u.MaxRegisters
	if next.table.HoldsBits() {
		limit = readBitsMax
	}
	return next.table == block.table && next.start <= block.end()+u.MaxGap && next.end()-block.start <= limit
}

// probeFor returns a read whose reply differs in function or length from that
// of every block, if there is one. It prefers addresses that are known to
// exist, and even counts, which are all that some meters accept.
func probeFor(blocks []block) span {
	taken := func(s span) bool {
		return slices.ContainsFunc(blocks, func(b block) bool { return b.table == s.table && b.dataBytes() == s.dataBytes() })
	}
	for _, inside := range []bool{true, false} {
		for _, b := range blocks {
			for _, count := range []int{2, 1, 4, 3, 6, 5, 8, 7, 9, 17, 25, 33} {
				probe := span{b.table, min(b.start, 1<<16-count), count}
				if (count <= b.count || !inside) && !taken(probe) {
					return probe
				}
			}
		}
	}
	return blocks[0].span
}
