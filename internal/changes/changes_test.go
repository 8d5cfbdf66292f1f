package changes

import (
	"bytes"
	"reflect"
	"testing"
)

func TestCutUndoesJoin(t *testing.T) {
	want := Changes{Changed: []string{`a"<`, "b"}, Previous: []byte(`{"b": 9007199254740993}`)}
	for rest, metadata := range map[string]map[string]string{"": nil, `{"actor":"u7"}`: {"actor": "u7"}} {
		got, text := Cut(Join(want, metadata))
		if !reflect.DeepEqual(got, want) || string(text) != rest {
			t.Errorf("got %+v and %s", got, text)
		}
	}
	appended := Join(Changes{}, map[string]string{key: `{"changed":[["a"]]}`, "note": Mark})
	if got, text := Cut(appended); got.Changed != nil || !bytes.Equal(text, appended) {
		t.Errorf("an appended event's metadata gave %+v and %s", got, text)
	}
}
