package memory

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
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
	var budget Account
	var buffer *Buffer
	var model []byte
	for step := range 2000 {
		added := bytes.Repeat([]byte{byte(step)}, 1+random.IntN(1<<random.IntN(18)))
		buffer = buffer.Resize(buffer.SizeFor(len(added)), &budget)
		buffer.Data, model = append(buffer.Data, added...), append(model, added...)
		if size := int64(cap(buffer.Data)); budget.Used != size && (budget.Used != 0 || size > Allowance) {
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
	for _, greedy := range []int{1, 100, 1000} {
		account, held := Account{Max: 16 << 20}, make([]int64, greedy)
		for _, size := range []int64{1 << 20, 100 << 10, 10 << 10} {
			for i := range 1000 * greedy {
				if account.Allows(held[i%greedy], size) {
					held[i%greedy] += size
					account.Charge(size)
				}
			}
		}
		if held[0] > account.Max/2 || !account.Allows(0, 1<<10) {
			t.Errorf("%d clients hold %d bytes, the first of them %d", greedy, account.Used, held[0])
		}
	}
}

func TestEachAccountHasRoomForItsLargestPackets(t *testing.T) {
	for total := int64(1 << 20); total < 1<<31; total += total / 7 {
		var b Budget
		largest := LargestPacket(total)
		b.Resize(total, largest)
		buffer := Cost(int(largest))
		if !b.Input.Fits(3*buffer) || !b.Transit.Fits(2*buffer) || b.State.Max < total/5 {
			t.Errorf("a packet of %d bytes does not fit %+v", largest, b)
		}
	}
}

func TestOnlyALargeBufferPastTheLimitWaitsForACollection(t *testing.T) {
	forced := func(size int) bool {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if buffer := Make(size); len(buffer) != 0 || cap(buffer) != size {
			t.Errorf("asked for %d bytes, and got %d of %d", size, len(buffer), cap(buffer))
		}
		runtime.ReadMemStats(&after)
		return after.NumForcedGC > before.NumForcedGC
	}
	if forced(1 << 20) {
		t.Error("it waited with no limit set")
	}
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(1 << 20))
	if small, large := forced(64<<10), forced(1<<20); small || !large {
		t.Errorf("past the limit, a small one waited: %v; a large one: %v", small, large)
	}
}

func TestAllocatedIsNeverLessThanTheHeapGives(t *testing.T) {
	for size := 0; size < 100_000; {
		given := cap(slices.Grow([]byte(nil), size))
		if Allocated(size) < given {
			t.Errorf("%d bytes are charged as %d, and take %d", size, Allocated(size), given)
		}
		size = given + 1
	}
}
