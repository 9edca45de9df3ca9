package admin

import (
	"encoding/json"
	"maps"
	"os"
	"strings"
	"testing"
)

// The shapes of requests and answers are held to the file in firmware-tests/admin.
func TestTheOpenAPIFileHasEveryRouteAndNoOther(t *testing.T) {
	text, err := os.ReadFile("openapi.json")
	if err != nil {
		t.Fatal(err)
	}
	var spec struct {
		Paths map[string]map[string]struct{ Security *[]struct{} }
	}
	if err := json.Unmarshal(text, &spec); err != nil {
		t.Fatal(err)
	}
	described, served := map[string]bool{}, map[string]bool{} // whether each is public
	for path, operations := range spec.Paths {
		for method, operation := range operations {
			described[strings.ToUpper(method)+" "+path] = operation.Security != nil
		}
	}
	for _, r := range routes {
		served[r.method+" "+r.path] = r.need == anyone
	}
	if !maps.Equal(described, served) {
		t.Fatalf("described: %v\nserved:    %v", described, served)
	}
}
