package memory

// Ring is a first-in, first-out list that reuses its storage. Its zero value is
// empty, and so is a nil one. Pointers into it last until it next changes.
type Ring[T any] struct {
	slots       []T // a power of two long
	head, count int32
}

// Len returns the number of items.
func (r *Ring[T]) Len() int {
	if r == nil {
		return 0
	}
	return int(r.count)
}

// Cap returns the number of slots, used or not.
func (r *Ring[T]) Cap() int { return len(r.slots) }

// Growth returns how many slots the next Add would allocate.
func (r *Ring[T]) Growth() int {
	if r.Len() < len(r.slots) {
		return 0
	}
	return max(1, len(r.slots))
}

// At returns the item that has i others before it.
func (r *Ring[T]) At(i int) *T { return &r.slots[(int(r.head)+i)&(len(r.slots)-1)] }

// Front returns the oldest item, or nil.
func (r *Ring[T]) Front() *T {
	if r.Len() == 0 {
		return nil
	}
	return &r.slots[r.head]
}

// Push adds an item at the back.
func (r *Ring[T]) Push(item T) { *r.Add() = item }

// Add adds a zero item at the back, for the caller to fill in.
func (r *Ring[T]) Add() *T {
	if r.Len() == len(r.slots) {
		r.resize(max(1, 2*len(r.slots)))
	}
	r.count++
	return r.At(r.Len() - 1)
}

// Pop removes and returns the oldest item.
func (r *Ring[T]) Pop() T {
	item := r.slots[r.head]
	r.Drop()
	return item
}

// Drop removes the oldest item.
func (r *Ring[T]) Drop() {
	var zero T
	r.slots[r.head] = zero
	r.head = (r.head + 1) & int32(len(r.slots)-1)
	r.count--
}

// Remove takes out item i, at a cost that grows with its distance from either end.
func (r *Ring[T]) Remove(i int) {
	if i <= r.Len()/2 {
		for ; i > 0; i-- {
			*r.At(i) = *r.At(i - 1)
		}
		r.Drop()
		return
	}
	for r.count--; i < r.Len(); i++ {
		*r.At(i) = *r.At(i + 1)
	}
	var zero T
	*r.At(i) = zero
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
