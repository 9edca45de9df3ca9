package memory

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestRingAgreesWithASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var ring Ring[int]
	var model []int
	for step := range 20_000 {
		switch choice := random.IntN(100); {
		case choice == 0:
			if ring.Shrink(); len(ring.slots) > 2*len(model) {
				t.Fatalf("%d slots are kept for %d items", len(ring.slots), len(model))
			}
		case choice < 15:
			i := random.IntN(len(model) + 1)
			*ring.Insert(i) += step
			model = slices.Insert(model, i, step)
		case choice < 50 || len(model) == 0:
			ring.Push(step)
			model = append(model, step)
		default:
			i := random.IntN(len(model))
			if got := *ring.At(i); got != model[i] {
				t.Fatalf("step %d: item %d is %d, want %d", step, i, got, model[i])
			}
			ring.Remove(i)
			model = slices.Delete(model, i, i+1)
		}
		if ring.Len() != len(model) || len(model) > 0 && *ring.Front() != model[0] {
			t.Fatalf("step %d: %d items, want %v", step, ring.Len(), model)
		}
	}
}

func TestBufferKeepsItsBytesAndItsAccount(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var budget Budget
	var buffer *Buffer
	var model []byte
	for step := range 2000 {
		added := bytes.Repeat([]byte{byte(step)}, 1+random.IntN(1<<random.IntN(18)))
		buffer = buffer.Reserve(len(added), &budget)
		buffer.Data, model = append(buffer.Data, added...), append(model, added...)
		if budget.Used != int64(cap(buffer.Data)) {
			t.Fatalf("step %d: %d bytes are charged for a buffer of %d", step, budget.Used, cap(buffer.Data))
		}
		n := min(len(model), random.IntN(2*len(model)))
		buffer, model = buffer.Consume(n, &budget), model[n:]
		if !bytes.Equal(buffer.Bytes(), model) || len(model) == 0 && (buffer != nil || budget.Used != 0) {
			t.Fatalf("step %d: holds %d bytes and is charged %d, want %d", step, buffer.Len(), budget.Used, len(model))
		}
	}
}

func TestGreedyClientsLeaveRoomForLightOnes(t *testing.T) {
	budget := Budget{Max: 8 << 20}
	for budget.AllowsProgress(100 << 10) {
		budget.Charge(100 << 10)
	}
	if budget.Allows(0, 100<<10) || budget.Allows(modestBytes, 1) || !budget.Allows(0, modestBytes) {
		t.Errorf("wrong verdicts with %d of %d used", budget.Used, budget.Max)
	}
}
