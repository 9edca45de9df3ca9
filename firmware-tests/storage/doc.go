// Package storage tests the store from outside, on a real file system that
// loses power, fills up, fails and is damaged.
//
// LIMPET_POWER_CUTS=1000 makes TestPowerCuts run longer. LIMPET_SEED repeats the
// choices of an earlier run, though not its timing.
package storage
