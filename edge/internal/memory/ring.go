package memory

// Ring is a first-in, first-out list that reuses its storage. Its zero value is
// empty. Pointers into it last until it next changes.
type Ring[T any] struct {
	slots       []T // a power of two long
	head, count int32
}

// Len returns the number of items.
func (r *Ring[T]) Len() int { return int(r.count) }

// At returns the item that has i others before it.
func (r *Ring[T]) At(i int) *T { return &r.slots[(int(r.head)+i)&(len(r.slots)-1)] }

// Front returns the oldest item, or nil.
func (r *Ring[T]) Front() *T {
	if r.count == 0 {
		return nil
	}
	return &r.slots[r.head]
}

// Push adds an item at the back.
func (r *Ring[T]) Push(item T) {
	if r.Len() == len(r.slots) {
		r.resize(max(1, 2*len(r.slots)))
	}
	*r.At(r.Len()) = item
	r.count++
}

// Pop removes the oldest item.
func (r *Ring[T]) Pop() T { return r.Remove(0) }

// Remove takes out item i, at a cost that grows with i.
func (r *Ring[T]) Remove(i int) T {
	item := *r.At(i)
	for ; i > 0; i-- {
		*r.At(i) = *r.At(i - 1)
	}
	var zero T
	r.slots[r.head] = zero
	r.head = (r.head + 1) & int32(len(r.slots)-1)
	r.count--
	return item
}

// Shrink lets go of the storage that a past burst needed.
func (r *Ring[T]) Shrink() {
	size := len(r.slots)
	for size > 0 && r.Len() <= size/2 {
		size /= 2
	}
	if size < len(r.slots) {
		r.resize(size)
	}
}

func (r *Ring[T]) resize(size int) {
	slots := make([]T, size)
	for i := range r.Len() {
		slots[i] = *r.At(i)
	}
	r.slots, r.head = slots, 0
}
