package store

import (
	"testing"
	"unsafe"

	"github.com/limpet-mqtt/limpet/edge/internal/memory"
)

func TestOverheadsCoverTheirStructs(t *testing.T) {
	if size := memory.Allocated(int(unsafe.Sizeof(message{}))); size > messageOverhead {
		t.Errorf("a message takes %d bytes, and pays for %d", size, messageOverhead)
	}
	if size := unsafe.Sizeof(Entry{}); size > entryOverhead {
		t.Errorf("an entry takes %d bytes, and pays for %d", size, entryOverhead)
	}
}
