package api

import (
	"reflect"
	"testing"
	"time"

	"github.com/outfeed/outfeed/internal/problem"
	"github.com/outfeed/outfeed/internal/status"
)

// Bodies holds the Go type behind each schema in openapi.yaml.
var Bodies = map[string]reflect.Type{
	"Page":    reflect.TypeFor[pageJSON](),
	"Event":   reflect.TypeFor[eventJSON](),
	"Problem": reflect.TypeFor[problem.Details](),

	"History":        reflect.TypeFor[historyJSON](),
	"Rates":          reflect.TypeFor[ratesJSON](),
	"Status":         reflect.TypeFor[statusJSON](),
	"DeadLetters":    reflect.TypeFor[lettersJSON](),
	"DeadLetter":     reflect.TypeFor[letterJSON](),
	"Tables":         reflect.TypeFor[tablesJSON](),
	"Table":          reflect.TypeFor[tableJSON](),
	"TrackedType":    reflect.TypeFor[trackedJSON](),
	"PatternWarning": reflect.TypeFor[status.PatternWarning](),
	"Change":         reflect.TypeFor[changeJSON](),
	"Alert":          reflect.TypeFor[status.Alert](),
	"Backlog":        reflect.TypeFor[status.Backlog](),
	"Type":           reflect.TypeFor[status.Type](),
	"Consumer":       reflect.TypeFor[status.Consumer](),
	"Connector":      reflect.TypeFor[status.Connector](),
	"Replay":         reflect.TypeFor[status.Replay](),
	"LetterCount":    reflect.TypeFor[status.LetterCount](),
}

// SetStallLimit is for tests that do not run in parallel.
func SetStallLimit(t *testing.T, limit time.Duration) {
	old := stallLimit
	stallLimit = limit
	t.Cleanup(func() { stallLimit = old })
}
