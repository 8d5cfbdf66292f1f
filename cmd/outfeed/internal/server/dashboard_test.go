package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/go-chi/chi/v5"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/connector/ingest"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/effectsink"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dial"
	"github.com/outfeed/outfeed/internal/host"
	"github.com/outfeed/outfeed/tests/browser"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

const (
	hostile      = "<img src=x onerror=alert(1)>\n\x1b[2J\u202e&#/"
	hostileShown = `<img src=x onerror=alert(1)>\n\u001b[2J\u202e&#/`
)

// shop is a server with five minutes of history, a sink, and consumers in every state.
type shop struct {
	*Server
	db *gorm.DB
	// mended lets the sink take the invoice of the hostile entity. invoices counts those that it has taken.
	mended   atomic.Bool
	invoices atomic.Int64
}

func openShop(t *testing.T) *shop {
	database := dbtest.PostgresURL(t)
	s := &shop{db: dbtest.Open(t, database)}
	ledger := connector.SinkKind[struct{}]{Name: "ledger", Open: func(context.Context, connector.SinkEnv, struct{}) (consumer.Sink, func(), error) {
		return effectsink.New(s.db, 1, func(_ context.Context, e consumer.Event) error {
			if e.EntityID == hostile && !s.mended.Load() {
				return errors.New("no account for " + e.EntityID)
			}
			s.invoices.Add(1)
			return nil
		}), nil, nil
	}}
	feedkit.Open(t, s.db, feed.Config{})
	dbtest.Exec(t, s.db, `create table orders (id int primary key, org text, status text, total bigint, note text)`,
		`insert into outfeed.events (id, time, high_time, entity_type, entity_id, event_type, tenant_id)
		select row_number() over (order by t), t, t, (array['user', 'user', 'user', 'shipment', 'shipment', 'product'])[1 + (s * 7 + n * n) % 6],
		       1000 + (s * 31 + n * 17) % 900, 'updated', (array['acme', 'globex', 'initech'])[1 + (s + n) % 3]
		from generate_series(0, 299) s, generate_series(1, (5 + 2 * sin(s / 25.0) + 1.5 * sin(s / 7.0))::int) n,
		     lateral (select now() - (300 - s - n / 10.0) * interval '1 s' as t) at`)
	s.Server = serve(t, t.Output(), fmt.Sprintf(`{ name: shop, database: %q,
		tokens: [{ name: ops, token: admin-secret, admin: true }, { name: apps, token: reader-secret }],
		track: [{ type: order, table: orders, columns: [id, status, total, note], tenant: org, history: true }],
		sources: [{ id: telemetry, kind: grpc, config: { bind: %q } }],
		sinks: [{ id: billing, kind: ledger, dead_letters: true, from: { types: [invoice] } }] }`, database, testkit.FreeAddr(t)), ingest.Kind, ledger)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)

	dbtest.Exec(t, s.db, `insert into orders values (42, 'acme', 'placed', 9007199254740993, '<b>gift</b>')`,
		`do $$ begin
			perform outfeed.annotate('{"actor": "<u>ada</u>"}');
			update orders set status = 'paid';
			perform outfeed.append('payment', 'card-7', 'taken');
		end $$`,
		`update orders set status = 'shipped'`)
	feedkit.Must(t, s.feed.Append(s.db, append(feedkit.Events("invoice", 2),
		feed.Event{EntityType: "invoice", EntityID: hostile, Type: "issued", Payload: []byte(`{"note":"</pre><script>alert(1)</script>\n"}`)})...))

	conn, err := dial.Config{URI: []string{s.GRPCAddr()}, Token: "reader-secret"}.Dial(s.log)
	feedkit.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	follow := func(ctx context.Context, c consumer.Config, handle func(context.Context, consumer.Event) error) {
		c.Logger = slog.New(slog.DiscardHandler)
		running.Go(func() { _ = consumer.Run(ctx, conn, c, effectsink.New(s.db, 1, handle)) })
	}
	take := func(context.Context, consumer.Event) error { return nil }
	follow(t.Context(), consumer.Config{Name: "i18n", Types: []string{"product"}}, take)
	follow(t.Context(), consumer.Config{Name: "plain", Service: "outfeed.v1.EventService", Types: []string{"order"}}, take)
	follow(t.Context(), consumer.Config{Name: "search-index"}, func(context.Context, consumer.Event) error {
		time.Sleep(200 * time.Millisecond)
		return nil
	})
	follow(t.Context(), consumer.Config{Name: "mailer", Types: []string{"shipment"}}, func(context.Context, consumer.Event) error {
		return errors.New("smtp: 421 too many connections")
	})
	gone, err := host.NewReporter(t.Context(), s.feed, feed.Identity{Name: "old-export", Owner: "apps", Filter: feed.Filter{Types: []string{"user"}}})
	feedkit.Must(t, err)
	gone.Report(host.Progress{Checkpoint: 1200})
	gone.Leave()
	return s
}

func TestDashboard(t *testing.T) {
	b := browser.Open(t)
	s := openShop(t)
	b.Do(chromedp.Navigate("http://" + s.HTTPAddr()))
	b.Enter("token", "wrong")
	b.See("[role=alert]", "not one of this feed's")
	b.Screenshot("token")
	b.Enter("token", "admin-secret")

	// The overview names the consumer that lags, and the others look different.
	b.See(".alerts li", "search-index is behind by")
	b.See(".alerts li", "critical", "mailer is stuck", "421")
	b.See(".alerts li", "billing has given up on 1 event")
	b.Until(`find(".chart rect") && find(".chart polyline") && find(".legend li", "shipment")`)
	b.Until(`find(".chart polyline").points.length >= 3`)
	b.Screenshot("overview")
	b.Press(".alerts a", "search-index")
	b.See("tr", "search-index", "behind", "token apps")
	b.See("tr", "i18n", "idle")
	b.See("tr", "mailer", "stuck", "too many connections")
	b.See("tr", "old-export", "disconnected")
	b.See("tr", "127.0.0.1:", "order", "idle")
	b.Screenshot("consumers")
	b.Press("button", "Forget")
	b.Press("dialog button", "Forget")
	b.Until(`!find("tr", "old-export")`)

	b.Press("nav a", "Events")
	b.See("tbody tr", hostile)
	b.Screenshot("events")
	b.Press("button", "Load older")
	b.Until(`document.querySelectorAll("tbody tr").length === 100`)
	b.Enter("entity", "42")
	b.Until(`document.querySelectorAll("tbody tr").length === 3 && document.activeElement.name === "entity"`)
	b.Press("tbody tr:nth-child(2) a", "42")
	b.See(`[aria-label="Current state"]`, `"status": "shipped"`, "9007199254740993", "<b>gift</b>")
	b.See(`[aria-label^="As of"]`, `"status": "paid"`, "9007199254740993")
	b.Until(`find("mark", "paid") && !find("mark", "gift")`)
	b.See(`[aria-label^="As of"]`, "actor", "<u>ada</u>")
	b.See(`[aria-label="Same transaction"] tbody tr:only-child`, "payment", "card-7", "taken")
	b.Screenshot("entity")
	b.Press(".timeline a", "created")
	b.See(`[aria-label^="As of"]`, `"status": "placed"`)
	b.See(`[aria-label="Same transaction"]`, "No other event")

	b.Press("nav a", "Live")
	b.See(".pill", "live")
	dbtest.Exec(t, s.db, `delete from orders`)
	feedkit.Must(t, s.feed.Append(s.db, feed.Event{EntityType: "user", EntityID: "\n\ndata: {}\n\n" + hostile, Type: "<i>seen</i>"}))
	b.See("tr", "\n\ndata: {}\n\n"+hostile, "<i>seen</i>")
	b.See("main", "2 events so far")
	b.Screenshot("live")
	b.Press("tbody a", "42")
	b.See(`[aria-label="Current state"]`, "The entity is gone")

	b.Press("nav a", "Dead letters")
	b.See("tr", "no account for "+hostileShown, "5 attempts")
	b.Screenshot("dead-letters")
	b.Press("tbody a", "invoice")
	b.See("h1", hostile)
	b.See(`[aria-label^="As of"] pre`, `</pre><script>alert(1)</script>\n`)
	b.Until(`!find("main img, main script")`)
	b.Press("nav a", "Dead letters")
	s.mended.Store(true)
	b.Press("td button", "Retry")
	b.See("main", "No dead letters")
	expectInvoices := func(want int64) {
		testkit.Eventually(t, fmt.Sprint(want, " invoices"), func() bool { return s.invoices.Load() == want })
	}
	expectInvoices(3)

	b.Press("nav a", "Sources and sinks")
	b.See("tr", "telemetry", "running")
	b.Press("button", "Replay")
	b.Enter("after", "999999")
	b.See("dialog", "beyond the head")
	b.Screenshot("replay")
	b.Enter("after", "0")
	b.See("tr", "billing", "running", "finished", "3 delivered, 0 rejected")
	expectInvoices(6)
	b.Screenshot("connectors")
	b.Press("button", "Rewind")
	b.Enter("after", "0")
	expectInvoices(9)

	b.Press("button", "Sign out")
	b.Enter("token", "reader-secret")
	b.Until(`find("header", "read only") && find("tr", "billing") && !find("main button")`)

	t.Run("empty, under a host's prefix", func(t *testing.T) {
		b := b.In(t)
		handler := api.Handler(feedkit.Start(t, dbtest.Open(t, dbtest.SQLitePath(t))))
		host := chi.NewRouter()
		host.Mount("/admin/feed", handler)
		host.Handle("/*", http.StripPrefix("/stripped", handler))
		server := httptest.NewServer(host)
		t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
		b.Do(chromedp.Navigate(server.URL + "/admin/feed"))
		b.See("main", "No events in this period", "No consumer has reported yet", "The feed is empty")
		b.Screenshot("empty")
		b.Do(chromedp.EmulateViewport(400, 800), chromedp.Navigate(server.URL+"/stripped/#/events?since=yesterday"))
		b.See("main", `"since" must be a time`)
		b.Screenshot("narrow")
		server.Close()
		b.See("#offline", "No answer from the feed")
	})
}
