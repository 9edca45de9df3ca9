package cloud

import (
	"testing"
	"time"
)

func TestHubToken(t *testing.T) {
	const want = "SharedAccessSignature sr=h.azure-devices.net%2Fdevices%2Fd1&sig=1TErDl8vLTjfEE1462GlcnVegxbLrpR%2BkmXc%2Bj7KRe8%3D&se=1800000000"
	if token, err := hubPassword("ZXhhbXBsZS1rZXk=", "h.azure-devices.net/devices/d1", time.Unix(1800000000, 0)); token != want {
		t.Fatalf("got %q and %v", token, err)
	}
}
