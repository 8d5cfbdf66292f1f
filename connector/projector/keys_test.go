package projector_test

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/connector/grpcsink"
	"github.com/outfeed/outfeed/connector/projector"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/feed"
	pb "github.com/outfeed/outfeed/proto/eventuous/projection"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
)

func TestEveryEventOfATrackedTypeHasItsKeyColumns(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		p := sinkkit.NewProducerOn(t, db)
		track := func(name, columns string, published ...string) {
			dbtest.Exec(t, db, "create table "+name+" ("+columns+")")
			feedkit.Must(t, p.Track(t.Context(), name, feed.Table{Type: name, Columns: published, NoBackfill: true}))
		}
		track("booking", "id bigint primary key, paid int", "paid")
		track("seat", "line int, name text, primary key (line, name)", "line", "name")
		dbtest.Exec(t, db,
			"insert into booking values (1, 0)",
			"insert into booking values (2, 0)", "update booking set paid = 1 where id = 2", "delete from booking where id = 2",
			"insert into booking values (9007199254740993, 0)", "delete from booking where id > 2",
			"insert into seat values (3, '4')", "delete from seat")
		p.Add(
			feed.Event{EntityType: "booking", EntityID: "1", Type: "noted", Payload: []byte(`{"note": "late"}`)},
			feed.Event{EntityType: "seat", EntityID: "3", Type: "noted"},
			feed.Event{EntityType: "other", EntityID: "1", Type: "noted"})

		var mu sync.Mutex
		var got []map[string]any
		sidecar := sinkkit.Sidecar(func(_ context.Context, r *pb.ProjectionRequest) (answers, error) {
			mu.Lock()
			defer mu.Unlock()
			got = append(got, r.GetEventPayload().AsMap())
			return sinkkit.Answer(r.GetEventId(), &pb.Ignore{}), nil
		})
		running := p.Run(consumer.Config{}, newFixture(t, sidecar.Listen(t), projector.Config{}))
		running.AwaitCheckpoint(11)
		// This type is tracked after the sink has asked for the keys.
		track("code", "code text primary key", "code")
		dbtest.Exec(t, db, "insert into code values ('42')", "delete from code")
		running.AwaitCheckpoint(13)

		want := []string{
			`{"id":1,"paid":0}`, `{"id":2}`, `{"id":2}`, `{"id":2}`, `{"id":"9007199254740993"}`, `{"id":"9007199254740993"}`,
			`{"line":3,"name":"4"}`, `{"line":3,"name":"4"}`, `{"id":1,"note":"late"}`, `{"line":null,"name":null}`, `{}`,
			`{"code":"42"}`, `{"code":"42"}`,
		}
		expect := func(who string, payloads []map[string]any) {
			var texts []string
			for _, payload := range payloads {
				text, err := json.Marshal(payload)
				feedkit.Must(t, err)
				texts = append(texts, string(text))
			}
			if !slices.Equal(texts, want) {
				t.Errorf("the %s got %s\nwant %s", who, texts, want)
			}
		}
		mu.Lock()
		defer mu.Unlock()
		expect("sidecar", got)

		endpoint := &sinkkit.Endpoint{}
		p.Run(consumer.Config{}, grpcsink.New(feedkit.Dial(t, endpoint.Listen(t)), grpcsink.Config{})).AwaitCheckpoint(13)
		got = nil
		for _, e := range endpoint.Events() {
			got = append(got, e.GetEventPayload().AsMap())
		}
		expect("endpoint", got)
	})
}
