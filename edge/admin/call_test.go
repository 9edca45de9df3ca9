package admin

import (
	"encoding/json"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/limpet-mqtt/limpet/edge/ops"
)

type measuringWriter struct {
	*httptest.ResponseRecorder
	largest int
}

func (w *measuringWriter) Write(p []byte) (int, error) {
	w.largest = max(w.largest, len(p))
	return w.ResponseRecorder.Write(p)
}

func TestAListIsNeverEncodedWhole(t *testing.T) {
	id := strings.Repeat("<", 1000)
	for _, count := range []int{0, 1, 100} {
		w, sessions := &measuringWriter{ResponseRecorder: httptest.NewRecorder()}, slices.Repeat([]ops.SessionInfo{{ClientID: id}}, count)
		if err := replyList(&call{w: w}, ops.SessionPage{Total: 7, Sessions: []ops.SessionInfo{}}, sessions); err != nil {
			t.Fatal(err)
		}
		var page struct {
			Total    int
			Sessions []struct {
				ClientID string `json:"client_id"`
			}
		}
		if err := json.Unmarshal(w.Body.Bytes(), &page); err != nil {
			t.Fatal(err)
		}
		if page.Total != 7 || len(page.Sessions) != count || count > 0 && page.Sessions[count-1].ClientID != id {
			t.Errorf("%d sessions came back as %.300s", count, w.Body)
		}
		if w.largest > 8*len(id) {
			t.Errorf("%d sessions took a write of %d bytes", count, w.largest)
		}
	}
}
