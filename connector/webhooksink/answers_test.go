package webhooksink_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfeed/outfeed/connector/webhooksink"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
)

// opened returns a function that posts one event, once.
func opened(t *testing.T, cfg webhooksink.Config) func() error {
	sink := newSink(t, sinkkit.NewProducer(t), cfg)
	_, err := sink.Open(t.Context(), "sink")
	must(t, err)
	return func() error {
		return sink.Apply(t.Context(), consumer.Batch{Consumer: "sink", Events: []consumer.Event{{ID: 1}}})
	}
}

func outcome(err error) string {
	switch {
	case err == nil:
		return "delivered"
	case errors.As(err, new(*consumer.EventError)):
		return "rejected"
	}
	return "outage"
}

func TestWhatEachStatusMeansAndThatNoErrorHasASecret(t *testing.T) {
	t.Parallel()
	elsewhere := newReceiver(t, nil)
	var code atomic.Int64
	to := newReceiver(t, func(w http.ResponseWriter, r request, _ int) {
		if code.Load() == 0 { // What is no HTTP server may echo the request.
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\n", r.RequestURI)
			_ = conn.Close()
			return
		}
		w.Header().Set("Location", elsewhere.URL+r.RequestURI)
		w.WriteHeader(int(code.Load()))
		_, _ = fmt.Fprint(w, r.RequestURI, r.Header)
	})
	post := opened(t, webhooksink.Config{URL: to.URL + "/hunter2?token=hunter2", Headers: map[string]string{"X-Key": "hunter2"}})
	for want, codes := range map[string][]int64{
		"delivered": {200, 202, 204},
		"outage":    {0, 301, 302, 307, 308, 401, 403, 407, 408, 429, 500, 503},
		"rejected":  {400, 404, 409, 410, 413, 422},
	} {
		for _, c := range codes {
			code.Store(c)
			if err := post(); outcome(err) != want || strings.Contains(fmt.Sprint(err), "hunter2") {
				t.Errorf("%d: want %s, got %v", c, want, err)
			}
		}
	}
	to.Close()
	if err := post(); outcome(err) != "outage" || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("with nothing listening: %v", err)
	}
	if len(elsewhere.got()) > 0 {
		t.Error("a redirect was followed")
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	t.Parallel()
	for _, value := range []string{"1", "Mon, 01 Jan 2001 00:00:01 GMT"} {
		post := opened(t, webhooksink.Config{URL: newReceiver(t, func(w http.ResponseWriter, _ request, n int) {
			if n == 1 {
				w.Header().Set("Date", "Mon, 01 Jan 2001 00:00:00 GMT")
				w.Header().Set("Retry-After", value)
				w.WriteHeader(http.StatusTooManyRequests)
			}
		}).URL})
		began := time.Now()
		refused := post()
		must(t, post())
		if took := time.Since(began); took < time.Second || !strings.Contains(refused.Error(), "waiting 1s") {
			t.Errorf("Retry-After: %s was over in %s, after %v", value, took, refused)
		}
	}
}

func TestAnEndlessReplyAndNoReply(t *testing.T) {
	t.Parallel()
	endless := newReceiver(t, func(w http.ResponseWriter, _ request, _ int) {
		for {
			if _, err := w.Write(make([]byte, 4096)); err != nil {
				return
			}
		}
	})
	must(t, opened(t, webhooksink.Config{URL: endless.URL, Timeout: time.Hour})())

	silent := newReceiver(t, func(http.ResponseWriter, request, int) { <-t.Context().Done() })
	err := opened(t, webhooksink.Config{URL: silent.URL, Timeout: 50 * time.Millisecond})()
	if outcome(err) != "outage" || !strings.Contains(err.Error(), "no answer within 50ms") {
		t.Error(err)
	}
}

func TestARejectedEventOfABatchIsSetAsideAlone(t *testing.T) {
	t.Parallel()
	p := sinkkit.NewProducer(t, feedkit.Events("room", 20)...)
	bad := func(r request) bool { return slices.Contains(r.events(t), 7) }
	to := newReceiver(t, func(w http.ResponseWriter, r request, _ int) {
		if bad(r) {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
	})
	p.Run(consumer.Config{DeadLetterAfter: 2}, newSink(t, p, webhooksink.Config{URL: to.URL, MaxBatch: 100})).AwaitCheckpoint(20)
	var taken []int64
	for _, r := range slices.DeleteFunc(to.got(), bad) {
		taken = append(taken, r.events(t)...)
	}
	letters := deadLetters(t, p)
	if len(slices.Compact(slices.Clone(taken))) != 19 || len(taken) != 19 || !slices.IsSorted(taken) || !slices.Equal(letters, []int64{7}) {
		t.Errorf("taken: %v; dead letters: %v", taken, letters)
	}
}

func TestAnEventTooLargeIsRejectedBeforeItIsSent(t *testing.T) {
	t.Parallel()
	events := feedkit.Events("room", 3)
	events[1].Payload = make([]byte, 2<<20)
	p := sinkkit.NewProducer(t, events...)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength <= 1<<20 {
			_, _ = io.Copy(io.Discard, r.Body)
			return
		}
		if r.Header.Get("Expect") != "100-continue" {
			t.Error("a large body was sent without asking")
		}
		w.WriteHeader(http.StatusRequestEntityTooLarge)
	}))
	t.Cleanup(server.Close)
	p.Run(consumer.Config{DeadLetterAfter: 1}, newSink(t, p, webhooksink.Config{URL: server.URL, MaxBatch: 10})).AwaitCheckpoint(3)
	if letters := deadLetters(t, p); !slices.Equal(letters, []int64{2}) {
		t.Errorf("dead letters: %v", letters)
	}
}
