package admin

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// spec is the part of OpenAPI that the API's description uses.
type spec struct {
	Paths      map[string]map[string]operation
	Components struct{ Schemas map[string]*schema }
}

type operation struct {
	Security    *[]struct{}
	Parameters  []parameter
	RequestBody content
	Responses   map[string]content
}

type parameter struct{ Name string }

type content struct {
	Content map[string]struct{ Schema *schema }
}

func (c content) json() *schema { return c.Content["application/json"].Schema }

type schema struct {
	Ref                  string `json:"$ref"`
	Type, Format         string
	Enum, Required       []string
	Properties           map[string]*schema
	AdditionalProperties *schema
	Items                *schema
}

func loadSpec(t *testing.T) *spec {
	text, err := os.ReadFile(filepath.Join(rig.ModuleRoot(t), "edge", "admin", "openapi.json"))
	rig.Check(t, err)
	s := new(spec)
	rig.Check(t, json.Unmarshal(text, s))
	return s
}

// checkJSON is stricter than OpenAPI: a key that is not described is an error.
func (s *spec) checkJSON(want *schema, text []byte) error {
	var value any
	if err := json.Unmarshal(text, &value); err != nil {
		return err
	}
	if want == nil {
		return fmt.Errorf("no JSON is described")
	}
	return s.check(want, value)
}

func (s *spec) check(want *schema, value any) error {
	if want.Ref != "" {
		want = s.Components.Schemas[path.Base(want.Ref)]
	}
	if want.Type == "" {
		return nil // Any JSON.
	}
	fits := false
	switch v := value.(type) {
	case bool:
		fits = want.Type == "boolean"
	case float64:
		fits = want.Type == "number" || want.Type == "integer" && v == math.Trunc(v)
	case string:
		_, notTime := time.Parse(time.RFC3339, v)
		fits = want.Type == "string" && (want.Enum == nil || slices.Contains(want.Enum, v)) && (want.Format != "date-time" || notTime == nil)
	case []any:
		if want.Type == "array" {
			return s.checkItems(want.Items, v)
		}
	case map[string]any:
		if want.Type == "object" {
			return s.checkObject(want, v)
		}
	}
	if !fits {
		return fmt.Errorf("%v is no %s %s %v", value, want.Type, want.Format, want.Enum)
	}
	return nil
}

func (s *spec) checkItems(want *schema, items []any) error {
	for i, item := range items {
		if err := s.check(want, item); err != nil {
			return fmt.Errorf("[%d]: %w", i, err)
		}
	}
	return nil
}

func (s *spec) checkObject(want *schema, object map[string]any) error {
	for _, key := range want.Required {
		if _, present := object[key]; !present {
			return fmt.Errorf("%s is missing", key)
		}
	}
	for key, value := range object {
		property := want.Properties[key]
		if property == nil {
			property = want.AdditionalProperties
		}
		if property == nil {
			return fmt.Errorf("%s is not described", key)
		}
		if err := s.check(property, value); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}
