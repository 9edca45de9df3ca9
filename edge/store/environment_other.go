//go:build !linux

package store

import "os"

// readClocks vouches for nothing, so time stands still between runs.
func readClocks() Clocks { return Clocks{} }

func allocate(f *os.File, size int64) error {
	_, err := f.Write(make([]byte, size))
	return err
}
