package webhooksink_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/connector/webhooksink"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/tlsconf"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

const hostile = "a b\r\nX-Injected: \"1\" 100% é"

func TestTheSpecificationsLibraryVerifiesWithEachSecret(t *testing.T) {
	t.Parallel()
	p := sinkkit.NewProducer(t, feed.Event{EntityType: "room", EntityID: hostile, Type: "created", Payload: []byte(`{"n": 9007199254740993}`)})
	to := newReceiver(t, nil)
	p.Run(consumer.Config{}, newSink(t, p, webhooksink.Config{
		URL:     strings.Replace(to.URL, "//", "//ann:p%40ss@", 1) + "/in?key=a%2Fb",
		Secrets: []string{secret("a"), secret("b")},
		Headers: map[string]string{"x-team": "billing"},
		State:   true,
	})).AwaitCheckpoint(1)

	r := to.got()[0]
	for letter, valid := range map[string]bool{"a": true, "b": true, "c": false} {
		verifier, err := standardwebhooks.NewWebhook(secret(letter))
		must(t, err)
		if err := verifier.Verify(r.body, r.Header); (err == nil) != valid {
			t.Errorf("with secret %s: %v", letter, err)
		}
	}
	var body struct {
		EntityID    string `json:"entity_id"`
		StateStatus string `json:"state_status"`
		Payload     json.RawMessage
	}
	must(t, json.Unmarshal(r.body, &body))
	if body.EntityID != hostile || body.StateStatus != "found" || string(body.Payload) != `{"n":9007199254740993}` {
		t.Errorf("the body is %s", r.body)
	}
	user, password, _ := r.BasicAuth()
	got := []string{r.Method, r.RequestURI, user, password, r.Header.Get("X-Team"), r.Header.Get("Content-Type"), r.Header.Get("X-Injected")}
	if !slices.Equal(got, []string{"POST", "/in?key=a%2Fb", "ann", "p@ss", "billing", "application/json", ""}) {
		t.Errorf("got %q", got)
	}
}

func TestARetryKeepsItsIDAndWhatIsSentAgainDoesNot(t *testing.T) {
	t.Parallel()
	p := sinkkit.NewProducer(t, feedkit.Events("room", 1)...)
	to := newReceiver(t, func(w http.ResponseWriter, _ request, n int) {
		if n%2 == 1 {
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	cfg := webhooksink.Config{URL: to.URL}
	running := p.Run(consumer.Config{}, newSink(t, p, cfg))
	running.AwaitCheckpoint(1)
	rewind := func() { must(t, p.Store().Reset(t.Context(), "sink", 0)) }
	delivered := func(requests int) {
		testkit.Eventually(t, "the event again", func() bool {
			stored, err := p.Store().Load(t.Context(), "sink")
			return err == nil && stored.ID == 1 && len(to.got()) == requests
		})
	}
	rewind()
	delivered(4)
	must(t, running.Stop())
	rewind()
	p.Run(consumer.Config{}, newSink(t, p, cfg))
	delivered(6)
	must(t, consumer.Replay(t.Context(), p.Conn, consumer.Config{Name: "sink"}, consumer.Range{}, newSink(t, p, cfg)))

	distinct := map[string]bool{}
	for attempts := range slices.Chunk(to.got(), 2) {
		if attempts[0].id() != attempts[1].id() {
			t.Errorf("%s was retried as %s", attempts[0].id(), attempts[1].id())
		}
		distinct[attempts[0].id()] = true
	}
	if len(distinct) != 4 {
		t.Errorf("one delivery, two rewinds and a replay have the ids %v", distinct)
	}
}

// With shards, what a rewind sends again would keep its ids.
func TestShardsAreRefused(t *testing.T) {
	t.Parallel()
	p := sinkkit.NewProducer(t)
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	err := consumer.Run(ctx, p.Conn, consumer.Config{Name: "sink", Shards: 2}, newSink(t, p, webhooksink.Config{URL: newReceiver(t, nil).URL}))
	if err == nil || !strings.Contains(err.Error(), "cannot be split") {
		t.Errorf("got %v", err)
	}
}

func TestAnotherReplicaRetriesWithTheSameID(t *testing.T) {
	t.Parallel()
	p := sinkkit.NewProducer(t, feedkit.Events("room", 1)...)
	to := newReceiver(t, func(w http.ResponseWriter, _ request, _ int) { w.WriteHeader(http.StatusBadGateway) })
	for range 2 {
		running := p.Run(consumer.Config{}, newSink(t, p, webhooksink.Config{URL: to.URL}))
		_ = running.AwaitBlocked(0, 1)
		must(t, running.Stop())
	}
	got := to.got()
	if got[0].id() == "" || got[0].id() != got[len(got)-1].id() {
		t.Errorf("the ids are %q and %q", got[0].id(), got[len(got)-1].id())
	}
}

func TestTheCloudEventsSDKReadsOneEventAndABatch(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 10} {
		p := sinkkit.NewProducer(t,
			feed.Event{EntityType: "room", EntityID: hostile, Type: "created", Payload: []byte(`{"n":1}`)},
			feed.Event{EntityType: "room", EntityID: "2", Type: "booked"})
		to := newReceiver(t, nil)
		p.Run(consumer.Config{}, newSink(t, p, webhooksink.Config{URL: to.URL, Format: webhooksink.CloudEvents, MaxBatch: size})).AwaitCheckpoint(2)
		var events []event.Event
		for _, r := range to.got() {
			if size > 1 {
				batch, err := cehttp.NewEventsFromHTTPRequest(r.Request)
				must(t, err)
				events = append(events, batch...)
				continue
			}
			one, err := cehttp.NewEventFromHTTPRequest(r.Request)
			must(t, err)
			events = append(events, *one)
		}
		var got []string
		for _, e := range events {
			must(t, e.Validate())
			var data struct {
				EntityID string `json:"entity_id"`
			}
			must(t, e.DataAs(&data))
			got = append(got, e.Source(), e.Type(), e.Subject(), data.EntityID)
		}
		want := []string{"/outfeed/sink", "room.created", `a%20b%0D%0AX-Injected:%20"1"%20100%25%20é`, hostile, "/outfeed/sink", "room.booked", "2", "2"}
		if !slices.Equal(got, want) || events[0].ID() == events[1].ID() || events[0].Time().IsZero() {
			t.Errorf("in batches of %d: %q", size, got)
		}
	}
}

func TestABatchIsAnArrayOfAtMostAMebibyte(t *testing.T) {
	t.Parallel()
	events := make([]consumer.Event, 5)
	for i := range events {
		events[i] = consumer.Event{ID: int64(i + 1), ContentType: "application/json", Payload: fmt.Appendf(nil, "%q", strings.Repeat("x", 400_000))}
	}
	to := newReceiver(t, nil)
	sink := newSink(t, sinkkit.NewProducer(t), webhooksink.Config{URL: to.URL, MaxBatch: 100})
	_, err := sink.Open(t.Context(), "sink")
	must(t, err)
	must(t, sink.Apply(t.Context(), consumer.Batch{Consumer: "sink", Events: events}))
	var ids []int64
	for _, r := range to.got() {
		if r.body[0] != '[' || len(r.body) > 1<<20 {
			t.Errorf("a body has %d bytes, and begins with %c", len(r.body), r.body[0])
		}
		ids = append(ids, r.events(t)...)
	}
	if !slices.Equal(ids, []int64{1, 2, 3, 4, 5}) || len(to.got()) != 3 {
		t.Errorf("%d requests had the events %v", len(to.got()), ids)
	}
}

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	ca := testkit.NewCA(t)
	cert, key := ca.Issue("hooks.test")
	secure, err := tlsconf.Server{Cert: cert, Key: key, ClientCA: ca.File}.Config(nil)
	must(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.TLS = secure
	server.StartTLS()
	t.Cleanup(server.Close)
	p := sinkkit.NewProducer(t, feedkit.Events("room", 1)...)
	run := func(trusted string) *sinkkit.Running {
		files := connector.ClientTLS{CA: trusted, Cert: cert, Key: key, ServerName: "hooks.test"}
		return p.Run(consumer.Config{DeadLetterAfter: 1}, newSink(t, p, webhooksink.Config{URL: server.URL, ClientTLS: files}))
	}
	wary := run(testkit.NewCA(t).File)
	if err := wary.AwaitBlocked(0, 2); !strings.Contains(err.Error(), "unknown authority") {
		t.Error(err)
	}
	must(t, wary.Stop())
	run(ca.File).AwaitCheckpoint(1)
	if letters := deadLetters(t, p); letters != nil {
		t.Errorf("dead letters: %v", letters)
	}
}
