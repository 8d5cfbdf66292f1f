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
	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/effectsink"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dbtest"
	"github.com/outfeed/outfeed/internal/dial"
	"github.com/outfeed/outfeed/internal/feedkit"
	"github.com/outfeed/outfeed/internal/testkit"
)

const (
	hostile      = "<img src=x onerror=alert(1)>\n\x1b[2J\u202e&#/"
	hostileShown = `<img src=x onerror=alert(1)>\n\u001b[2J\u202e&#/`
)

// shop is a server with five minutes of history, a sink, and consumers in every state.
type shop struct {
	*server
	db *gorm.DB
	// mended lets the sink take the invoice of the hostile entity. invoices counts those that it has taken.
	mended   atomic.Bool
	invoices atomic.Int64
}

func openShop(t *testing.T) *shop {
	database := dbtest.PostgresURL(t)
	s := &shop{db: dbtest.Open(t, database)}
	addKind(t, "ledger", func(connector.SinkEnv) consumer.Sink {
		return effectsink.New(s.db, 1, func(_ context.Context, e consumer.Event) error {
			if e.EntityID == hostile && !s.mended.Load() {
				return errors.New("no account for " + e.EntityID)
			}
			s.invoices.Add(1)
			return nil
		})
	})
	feedkit.Open(t, s.db, feed.Config{})
	dbtest.Exec(t, s.db, `create table orders (id int primary key, org text, status text, total bigint, note text)`,
		`insert into outfeed.events (id, time, high_time, entity_type, entity_id, event_type, tenant_id)
		select row_number() over (order by t), t, t, (array['user', 'user', 'user', 'shipment', 'shipment', 'product'])[1 + (s * 7 + n * n) % 6],
		       1000 + (s * 31 + n * 17) % 900, 'updated', (array['acme', 'globex', 'initech'])[1 + (s + n) % 3]
		from generate_series(0, 299) s, generate_series(1, (5 + 2 * sin(s / 25.0) + 1.5 * sin(s / 7.0))::int) n,
		     lateral (select now() - (300 - s - n / 10.0) * interval '1 s' as t) at`)
	file, _, err := config.Load(configFile(t, fmt.Sprintf(`{ name: shop, database: %q, grpc: { bind: "127.0.0.1:0" }, http: { bind: "127.0.0.1:0" },
		tokens: [{ name: ops, token: admin-secret, admin: true }, { name: apps, token: reader-secret }],
		track: [{ type: order, table: orders, columns: [id, status, total, note], tenant: org, history: true }],
		sources: [{ id: telemetry, kind: grpc, config: { bind: %q } }],
		sinks: [{ id: billing, kind: ledger, dead_letters: true, from: { types: [invoice] } }] }`, database, testkit.FreeAddr(t))), kinds)
	feedkit.Must(t, err)
	s.server = newServer(file, slog.New(slog.NewTextHandler(t.Output(), nil)))
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := s.run(t.Context()); err != nil {
			t.Error(err)
		}
	})
	testkit.Eventually(t, "the server", s.open.Load)

	dbtest.Exec(t, s.db, `insert into orders values (42, 'acme', 'placed', 9007199254740993, '<b>gift</b>')`,
		`update orders set status = 'paid'`, `update orders set status = 'shipped'`)
	feedkit.Must(t, s.feed.Append(s.db, append(feedkit.Events("invoice", 2),
		feed.Event{EntityType: "invoice", EntityID: hostile, Type: "issued", Payload: []byte(`{"note":"</pre><script>alert(1)</script>\n"}`)})...))

	conn, err := dial.Config{URI: []string{s.grpcAddr.String()}, Token: "reader-secret"}.Dial(s.log)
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
	gone, err := s.feed.Attend(t.Context(), feed.Identity{Name: "old-export", Owner: "apps", Filter: feed.Filter{Types: []string{"user"}}})
	feedkit.Must(t, err)
	gone.Report(feed.Progress{Checkpoint: 1200})
	gone.Leave()
	return s
}

func TestDashboard(t *testing.T) {
	b := openBrowser(t)
	s := openShop(t)
	b.do(chromedp.Navigate("http://" + s.httpAddr.String()))
	b.enter("token", "wrong")
	b.see("[role=alert]", "not one of this feed's")
	b.screenshot("token")
	b.enter("token", "admin-secret")

	// The overview names the consumer that lags, and the others look different.
	b.see(".alerts li", "search-index is behind by")
	b.see(".alerts li", "critical", "mailer is stuck", "421")
	b.see(".alerts li", "billing has given up on 1 event")
	b.until(`find(".chart rect") && find(".chart polyline") && find(".legend li", "shipment")`)
	b.until(`find(".chart polyline").points.length >= 3`)
	b.screenshot("overview")
	b.press(".alerts a", "search-index")
	b.see("tr", "search-index", "behind", "token apps")
	b.see("tr", "i18n", "idle")
	b.see("tr", "mailer", "stuck", "too many connections")
	b.see("tr", "old-export", "disconnected")
	b.see("tr", "127.0.0.1:", "order", "idle")
	b.screenshot("consumers")
	b.press("button", "Forget")
	b.press("dialog button", "Forget")
	b.until(`!find("tr", "old-export")`)

	b.press("nav a", "Events")
	b.see("tbody tr", hostileShown)
	b.screenshot("events")
	b.press("button", "Load older")
	b.until(`document.querySelectorAll("tbody tr").length === 100`)
	b.enter("entity", "42")
	b.until(`document.querySelectorAll("tbody tr").length === 3 && document.activeElement.name === "entity"`)
	b.press("tbody tr:nth-child(2) a", "42")
	b.see(`[aria-label="Current state"]`, `"status": "shipped"`, "9007199254740993", "<b>gift</b>")
	b.see(`[aria-label^="As of"]`, `"status": "paid"`, "9007199254740993")
	b.until(`find("mark", "paid") && !find("mark", "gift")`)
	b.screenshot("entity")
	b.press(".timeline a", "created")
	b.see(`[aria-label^="As of"]`, `"status": "placed"`)

	b.press("nav a", "Live")
	b.see(".pill", "live")
	dbtest.Exec(t, s.db, `delete from orders`)
	feedkit.Must(t, s.feed.Append(s.db, feed.Event{EntityType: "user", EntityID: "\n\ndata: {}\n\n" + hostile, Type: "<i>seen</i>"}))
	b.see("tr", `\n\ndata: {}\n\n`+hostileShown, "<i>seen</i>")
	b.see("main", "2 events so far")
	b.screenshot("live")
	b.press("tbody a", "42")
	b.see(`[aria-label="Current state"]`, "The entity is gone")

	b.press("nav a", "Dead letters")
	b.see("tr", "no account for "+hostileShown, "5 attempts")
	b.screenshot("dead-letters")
	b.press("tbody a", "invoice")
	b.see("h1", hostileShown)
	b.see(`[aria-label^="As of"] pre`, `</pre><script>alert(1)</script>\n`)
	b.until(`!find("main img, main script")`)
	b.press("nav a", "Dead letters")
	s.mended.Store(true)
	b.press("td button", "Retry")
	b.see("main", "No dead letters")
	expectInvoices := func(want int64) {
		testkit.Eventually(t, fmt.Sprint(want, " invoices"), func() bool { return s.invoices.Load() == want })
	}
	expectInvoices(3)

	b.press("nav a", "Sources and sinks")
	b.see("tr", "telemetry", "running")
	b.press("button", "Replay")
	b.enter("after", "999999")
	b.see("dialog", "beyond the head")
	b.screenshot("replay")
	b.enter("after", "0")
	b.see("tr", "billing", "running", ": finished")
	expectInvoices(6)
	b.screenshot("connectors")
	b.press("button", "Rewind")
	b.enter("after", "0")
	expectInvoices(9)

	b.press("button", "Sign out")
	b.enter("token", "reader-secret")
	b.until(`find("header", "read only") && find("button", "Rewind")?.disabled`)

	t.Run("empty, under a host's prefix", func(t *testing.T) {
		b.t = t
		handler := api.Handler(feedkit.Start(t, dbtest.Open(t, dbtest.SQLitePath(t))))
		host := chi.NewRouter()
		host.Mount("/admin/feed", handler)
		host.Handle("/*", http.StripPrefix("/stripped", handler))
		server := httptest.NewServer(host)
		t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
		b.do(chromedp.Navigate(server.URL + "/admin/feed"))
		b.see("main", "No events in this period", "No consumer has reported yet", "The feed is empty")
		b.screenshot("empty")
		b.do(chromedp.EmulateViewport(400, 800), chromedp.Navigate(server.URL+"/stripped/#/events?since=yesterday"))
		b.see("main", `"since" must be a time`)
		b.screenshot("narrow")
		server.Close()
		b.see("#offline", "No answer from the feed")
	})
}
