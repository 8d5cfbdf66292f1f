package webhooksink_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/outfeed/outfeed/connector/webhooksink"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
)

var must = feedkit.Must

func secret(letter string) string {
	return "whsec_" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat(letter, 32)))
}

// request is what a receiver got.
type request struct {
	*http.Request
	body []byte
}

func (r request) id() string { return r.Header.Get("webhook-id") }

// events returns the ids in a body, which may be an array.
func (r request) events(t *testing.T) (ids []int64) {
	body := r.body
	if body[0] != '[' {
		body = slices.Concat([]byte("["), body, []byte("]"))
	}
	var events []struct{ ID int64 }
	if err := json.Unmarshal(body, &events); err != nil {
		t.Error(err)
	}
	for _, e := range events {
		ids = append(ids, e.ID)
	}
	return ids
}

// receiver records requests.
type receiver struct {
	*httptest.Server
	mu       sync.Mutex
	requests []request
}

// newReceiver answers 200 unless answer, which may be nil, does otherwise. n counts requests from 1.
func newReceiver(t *testing.T, answer func(w http.ResponseWriter, r request, n int)) *receiver {
	to := &receiver{}
	to.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got := request{r.Clone(t.Context()), body}
		got.Body = io.NopCloser(bytes.NewReader(body))
		to.mu.Lock()
		to.requests = append(to.requests, got)
		n := len(to.requests)
		to.mu.Unlock()
		if answer != nil {
			answer(w, got, n)
		}
	}))
	t.Cleanup(to.Close)
	return to
}

func (to *receiver) got() []request {
	to.mu.Lock()
	defer to.mu.Unlock()
	return slices.Clone(to.requests)
}

func newSink(t *testing.T, p *sinkkit.Producer, cfg webhooksink.Config) *webhooksink.Sink {
	sink, err := webhooksink.New(p.DB, cfg)
	must(t, err)
	t.Cleanup(sink.Close)
	return sink
}

func deadLetters(t *testing.T, p *sinkkit.Producer) (ids []int64) {
	letters, err := p.Store().DeadLetters(t.Context(), "sink", 0, 100)
	must(t, err)
	for _, letter := range letters {
		ids = append(ids, letter.Event.ID)
	}
	return ids
}
