package store

import (
	"slices"
	"testing"
	"unsafe"
)

func TestOverheadsCoverTheirStructs(t *testing.T) {
	if size := cap(slices.Grow([]byte(nil), int(unsafe.Sizeof(message{})))); size > messageOverhead {
		t.Errorf("a message takes %d bytes, and pays for %d", size, messageOverhead)
	}
	if size := unsafe.Sizeof(Entry{}); size > entryOverhead {
		t.Errorf("an entry takes %d bytes, and pays for %d", size, entryOverhead)
	}
}
