package store

// fullness is what the alarm goes by. Use of the disk rises and falls with
// garbage, so that alone would make it flap.
type fullness struct {
	full bool // queues or publishers had to give way, and little has been freed since

	// As of the last eviction.
	waste  int64 // garbage that was not worth reclaiming even then
	queued int64
}

func (s *Store) beginFullness(garbage int64) {
	s.space.fullness = fullness{full: true, waste: min(garbage, s.space.soft/4), queued: s.QueuedBytes()}
}

// reviewFullness follows a garbage scan that found this much garbage.
func (s *Store) reviewFullness(garbage int64) {
	if f := &s.space.fullness; f.waste > 0 && s.QueuedBytes() <= f.queued/2 {
		f.waste = 0 // Queues that were small to begin with cannot free a tenth.
	}
	s.endFullness(garbage)
}

// endFullness ends the state once a tenth of the room is free, or is garbage that
// would go if the room were needed. garbage may be too low.
func (s *Store) endFullness(garbage int64) {
	if sp := &s.space; !s.pressed() && sp.used-garbage+sp.waste <= sp.soft/10*9 {
		sp.fullness = fullness{}
	}
}
