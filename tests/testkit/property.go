package testkit

import (
	"flag"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

var seedOnce sync.Once

// Check runs a property with a fixed seed, so that every run tries the same cases. Pass -rapid.seed
// and -rapid.checks to explore others.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	seedOnce.Do(func() {
		given := map[string]bool{}
		flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
		for name, value := range map[string]string{"rapid.seed": "20261225", "rapid.nofailfile": "true"} {
			if !given[name] {
				_ = flag.Set(name, value)
			}
		}
	})
	rapid.Check(t, property)
}
