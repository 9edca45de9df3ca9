package modbus

import (
	"cmp"
	"slices"
	"time"
)

// Unit is one device behind a Transport.
type Unit struct {
	ID                byte
	Interval, Timeout time.Duration
	// MaxGap is how many unlisted addresses a read may span. Many units refuse any.
	MaxGap        int
	MaxRegisters  int
	WriteMultiple bool
	// Points holds at least one that is not WriteOnly.
	Points []Point
}

// block is one read, and the indexes of the points that it serves.
type block struct {
	Span
	points []int
}

// blocks groups neighbouring points. No point is split between two reads, which
// could catch a counter's halves on either side of a carry, or a value and its
// scale on either side of a change.
func (u *Unit) blocks(points []Point) (blocks []block) {
	var order []int
	for i := range points {
		if !points[i].WriteOnly {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int {
		first, second := points[a].Extent(), points[b].Extent()
		return cmp.Or(cmp.Compare(first.Table, second.Table), cmp.Compare(first.Start, second.Start))
	})
	for _, i := range order {
		s := points[i].Extent()
		if len(blocks) == 0 || !u.joins(blocks[len(blocks)-1].Span, s) {
			blocks = append(blocks, block{Span: s})
		}
		last := &blocks[len(blocks)-1]
		last.Count = max(last.Count, s.end()-last.Start)
		last.points = append(last.points, i)
	}
	return blocks
}

func (u *Unit) joins(block, next Span) bool {
	limit := u.MaxRegisters
	if next.Table.HoldsBits() {
		limit = readBitsMax
	}
	return next.Table == block.Table && next.Start <= block.end()+u.MaxGap && next.end()-block.Start <= limit
}
