package connector_test

import (
	"context"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func TestAKindsMistakesAreNamedAndHarmNothingElse(t *testing.T) {
	w := onPostgres(t)
	_, err := connector.New(connector.Config{Feed: w.feed, Kinds: []connector.Kind{w.kind(), w.kind()}})
	if err == nil || !strings.Contains(err.Error(), `another kind of sink is named "record"`) {
		t.Errorf("two kinds of one name: %v", err)
	}

	w.kinds = append(w.kinds,
		connector.SinkKind[struct{}]{Name: "empty", Open: func(context.Context, connector.SinkEnv, struct{}) (consumer.Sink, func(), error) {
			return nil, nil, nil
		}},
		connector.SourceKind[struct{}]{Name: "empty", Prepare: func(context.Context, connector.SourceEnv, struct{}) (connector.Task, func(), error) {
			return nil, func() { panic("bug") }, nil
		}})
	r := w.idle(connector.Config{
		Sources: []connector.Source{{ID: "in", Kind: "empty"}},
		Sinks:   []connector.Sink{{ID: "out", Kind: "empty"}, plainSink},
	}).run()
	for id, want := range map[string]string{"in": "neither a task nor an error", "out": "neither a sink nor an error"} {
		if got := r.awaitState(id, connector.Stopped, 0).LastError; !strings.Contains(got, want) {
			t.Errorf("%s stopped with %q", id, got)
		}
	}
	feedkit.Must(t, r.Update(nil, []connector.Sink{plainSink}))
	w.append(feedkit.Events("room", 1)...)
	w.expect("1 created")
}

func TestUpdateSeesAListThatWasChangedInPlace(t *testing.T) {
	w := onPostgres(t)
	sinks := []connector.Sink{{ID: "s", Kind: "record", Rename: map[string]string{"created": "made"}}}
	r := w.start(sinks...)
	w.append(feedkit.Events("room", 1)...)
	r.awaitState("s", connector.Running, 1)
	opens := w.opened("s").Load()

	sinks[0].Rename["created"] = "built"
	feedkit.Must(t, r.Update(nil, sinks))
	w.append(feedkit.Events("room", 1)...)
	r.awaitState("s", connector.Running, 2)
	w.expect("1 made", "2 built")
	if w.opened("s").Load() == opens {
		t.Error("the sink was not restarted")
	}
}
