package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/outfeed/outfeed/connector/webhooksink"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func BenchmarkWebhook(b *testing.B) {
	n := max(10_000, scaled(200_000))
	conn := feedkit.Dial(b, serve(b, history(b, n)).grpc)
	measure := func(batch, n int) func() float64 {
		return func() float64 {
			var mu sync.Mutex
			var bodies [][]byte
			receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body) // A part of one fails the check below.
				time.Sleep(5 * time.Millisecond)
				mu.Lock()
				defer mu.Unlock()
				bodies = append(bodies, body)
			}))
			sink, err := webhooksink.New(dbtest.Open(b, dbtest.PostgresURL(b)), webhooksink.Config{
				URL: receiver.URL, Secrets: []string{"whsec_b3V0ZmVlZC10ZXN0cy1vbmx5LTAxMjM0NTY3ODk="}, MaxBatch: batch,
			})
			must(b, err)
			defer sink.Close()
			perSecond, checkpoint := sinkRate(b, conn, sink, n)
			receiver.Close()
			expectPosted(b, bodies, checkpoint)
			return perSecond
		}
	}
	rates := alternate(3, measure(1, 300), measure(500, n))
	report(b, figure{name: "Webhook in batches of 500 at 5 ms a call, against one event per call", value: rates[1], reference: rates[0], unit: "events/s", atLeast: 50})
}

// expectPosted checks that bodies have each event up to last once, in order.
func expectPosted(b *testing.B, bodies [][]byte, last int64) {
	var seen int64
	for _, body := range bodies {
		if seen >= last {
			break
		}
		if body[0] != '[' {
			body = fmt.Appendf(nil, "[%s]", body)
		}
		var events []struct{ ID int64 }
		must(b, json.Unmarshal(body, &events))
		for _, e := range events {
			seen++
			if e.ID != seen {
				b.Fatalf("event %d came in the place of %d", e.ID, seen)
			}
		}
	}
	if seen < last {
		b.Fatalf("%d of %d events came", seen, last)
	}
}
