package connectors

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

const hookSecret = "whsec_b3V0ZmVlZC10ZXN0cy1vbmx5LTAxMjM0NTY3ODk="

// hook receives webhooks as the specification advises: it verifies each, and drops an id that it has taken.
type hook struct {
	addr string

	mu      sync.Mutex
	taken   map[string]bool
	history []delivery
}

// newHook answers with the status that judge gives each event, and takes a request if all are 200.
func newHook(t *testing.T, judge func(*http.Request, delivery) int) *hook {
	verifier, err := standardwebhooks.NewWebhook(hookSecret)
	feedkit.Must(t, err)
	h := &hook{taken: map[string]bool{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || verifier.Verify(body, r.Header) != nil {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if body[0] != '[' {
			body = fmt.Appendf(nil, "[%s]", body)
		}
		var events []struct{ Payload delivery }
		if err := json.Unmarshal(body, &events); err != nil {
			t.Error(err)
		}
		var deliveries []delivery
		for _, e := range events {
			if code := judge(r, e.Payload); code != http.StatusOK {
				w.WriteHeader(code)
				return
			}
			deliveries = append(deliveries, e.Payload)
		}
		h.take(r.Header.Get("webhook-id"), deliveries)
	}))
	t.Cleanup(server.Close)
	h.addr = server.Listener.Addr().String()
	return h
}

func (h *hook) take(id string, deliveries []delivery) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.taken[id] {
		h.history = append(h.history, deliveries...)
	}
	h.taken[id] = true
}

func (h *hook) delivered() []delivery {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.history)
}

// With one event a request, the ids alone make each take effect once.
func TestSuiteOnAWebhook(t *testing.T) {
	runSuite(t, func(tr *trouble) target {
		h := newHook(t, func(r *http.Request, d delivery) int {
			if tr.meet(r.Context(), d) != nil {
				return http.StatusServiceUnavailable
			}
			return http.StatusOK
		})
		proxy := testkit.NewProxy(t, h.addr)
		return target{
			sink:      fmt.Sprintf(`kind: webhook, config: { url: "http://%s/in", secret: %q, concurrency_limit: 4 }`, proxy.Addr, hookSecret),
			delivered: h.delivered,
			once:      true,
			proxies:   []*testkit.Proxy{proxy},
			stall:     tr.stalled.Store,
		}
	})
}

func TestOperatingAWebhook(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	h := newHook(t, func(r *http.Request, _ delivery) int {
		if r.ContentLength > pickyBytes && !mended.Load() {
			return http.StatusRequestEntityTooLarge
		}
		return http.StatusOK
	})
	runOperations(t, picky{
		sink:      fmt.Sprintf(`kind: webhook, config: { url: "http://%s/in", secret: [%q], batch_size: 10 }`, h.addr, hookSecret),
		delivered: h.delivered,
		mend:      func() { mended.Store(true) },
	})
}

func TestMistakesInAWebhooksConfig(t *testing.T) {
	const (
		signed = "kind: webhook, config: { secret: '" + hookSecret + "', "
		sound  = signed + "url: 'http://127.0.0.1:1/in', "
		bare   = "kind: webhook, config: { url: 'http://127.0.0.1:1/in', "
	)
	expectMistakes(t, [][2]string{
		{signed + "state: true }", "url: is required"},
		{signed + "url: '127.0.0.1:1/in?token=hunter2' }", "url: want http://"},
		{signed + "url: 'ftp://127.0.0.1/?hunter2' }", "url: want http://"},
		{signed + "url: 'http:///hunter2' }", "url: want http://"},
		{signed + "url: 'http://127.0.0.1/?a=hunter2 b' }", "url: want http://"},
		{signed + "url: 'http://127.0.0.1:70000/?hunter2' }", "url: want a port"},
		{sound + "ca: ca.pem }", "url: http:// is plaintext"},
		{bare + "secret: hunter2 }", "secret: want whsec_"},
		{bare + "secret: whsec_hunter2A }", "secret: want whsec_"},
		{bare + "secret: ['" + hookSecret + "', whsec_hunter2] }", "secret: want whsec_"},
		{bare + "secret: [] }", "secret: is empty"},
		{sound + `headers: { X-Key: "hunter2\r\nX-Other: 1" } }`, "headers: the value of x-key has a line break"},
		{sound + "headers: { 'X-Key hunter2': a } }", "headers: a name has"},
		{sound + "headers: { Webhook-Id: a } }", "headers: the sink sets webhook-id"},
		{signed + "url: 'http://a:hunter2@127.0.0.1', headers: { Authorization: hunter2 } }", "headers: set authorization or"},
		{sound + "format: xml }", "format: want json or cloudevents"},
		{sound + "batch_size: 0 }", "batch_size: want 1 to 4096"},
		{sound + "concurrency_limit: 2000 }", "concurrency_limit: want 1 to 1024"},
	})
}
