package api

import (
	"reflect"
	"testing"
	"time"

	"github.com/outfeed/outfeed/internal/problem"
)

// Bodies holds the Go type behind each schema in openapi.yaml.
var Bodies = map[string]reflect.Type{
	"Page":    reflect.TypeFor[pageJSON](),
	"Event":   reflect.TypeFor[eventJSON](),
	"Problem": reflect.TypeFor[problem.Details](),
}

// SetStallLimit is for tests that do not run in parallel.
func SetStallLimit(t *testing.T, limit time.Duration) {
	old := stallLimit
	stallLimit = limit
	t.Cleanup(func() { stallLimit = old })
}
