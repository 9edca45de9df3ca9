package topic

import (
	"math/rand/v2"
	"testing"
)

func TestNextIsTheLeastLaterName(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(least int) (s string) {
		for range least + random.IntN(6) {
			s += string("$/ab"[random.IntN(4)])
		}
		return s
	}
	for size := range 200 {
		var r Retained[string]
		for range size {
			name := text(1)
			r.Set(name, name)
			r.Delete(text(1))
		}
		for range 50 {
			after, want := text(0), ""
			for name := range r.All() {
				if name > after {
					want = name
					break
				}
			}
			if got := r.Next(after); got != want {
				t.Fatalf("after %q comes %q, want %q", after, got, want)
			}
		}
	}
}
