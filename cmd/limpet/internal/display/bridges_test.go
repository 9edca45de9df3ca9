package display

import (
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/bridge"
)

func TestABridgeShowsItsLastDeliveryAndEachURLsCause(t *testing.T) {
	var out strings.Builder
	Bridges(&out, []bridge.Status{{
		Name: "cloud", State: bridge.Up, Connected: true, Since: time.Now(), LastDelivery: time.Now().Add(-3 * time.Hour),
		URL: "mqtt://b", Fallback: true, Warnings: []string{"a subscription is refused"},
		URLs: []bridge.URLStatus{{URL: "mqtt://a", Cause: "no such host"}, {URL: "mqtt://b"}},
	}})
	for _, want := range []string{span(3*3600) + " ago", "mqtt://b, a fallback", "a subscription is refused", "mqtt://a: no such host"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is not in:\n%s", want, &out)
		}
	}
}
