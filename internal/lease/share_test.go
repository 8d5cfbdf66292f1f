package lease

import (
	"maps"
	"testing"
)

func TestAssign(t *testing.T) {
	abc := []string{"a", "b", "c"}
	for name, c := range map[string]struct {
		members []member
		want    map[string]string
	}{
		"evenly, in any order":      {[]member{{"2", abc}, {"1", abc}}, map[string]string{"a": "1", "b": "2", "c": "1"}},
		"the oldest keeps the only": {[]member{{"2", abc[:1]}, {"1", abc[:1]}}, map[string]string{"a": "1"}},
		"a name that one knows":     {[]member{{"1", abc[:2]}, {"2", abc}}, map[string]string{"a": "1", "b": "1", "c": "2"}},
	} {
		if got := assign(c.members); !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
