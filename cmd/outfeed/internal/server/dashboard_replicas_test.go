package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/connector/mirrorsink"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/effectsink"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/host"
	"github.com/outfeed/outfeed/tests/browser"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// pair is two replicas behind one address, which take its requests in turn.
type pair struct {
	t        *testing.T
	db       *gorm.DB
	config   string
	address  string
	replicas atomic.Pointer[[2]*Server]
	stop     func()

	// The sink "billing" rejects the invoices of the entity "bad", and its target is away for ids above reach.
	reach atomic.Int64
}

const everything = 1 << 60

type billing struct {
	consumer.Sink
	pair *pair
}

func (s billing) Apply(ctx context.Context, b consumer.Batch) error {
	if len(b.Events) > 0 && b.Events[len(b.Events)-1].ID > s.pair.reach.Load() {
		return errors.New("the ledger is unavailable")
	}
	return s.Sink.Apply(ctx, b)
}

func openPair(t *testing.T) *pair {
	database := dbtest.PostgresURL(t)
	p := &pair{t: t, db: dbtest.Open(t, database)}
	p.reach.Store(everything)
	dbtest.Exec(t, p.db, `create table orders (id int primary key, org text, status text, total int, margin int)`,
		`create table users (id int primary key, name text, email text, password_hash text, "<b>notes</b>" text)`,
		`create table sessions (id int primary key, user_id int)`, `create table audit_log (line text)`,
		`create schema copies`, `create table copies.users (id int primary key, name text, email text, "<b>notes</b>" text)`,
		`insert into orders values (1, 'acme', 'paid', 30, 4), (2, 'globex', 'placed', 12, 1)`, `insert into users values (1, 'Ada')`)
	invoices := feedkit.Events("invoice", 5)
	invoices[3].EntityID, invoices[4].EntityID = "bad", "bad"
	first := feedkit.Open(t, p.db, feed.Config{})
	feedkit.Must(t, first.Append(p.db, invoices...))
	_, err := first.Position(t.Context()) // so that their ids are 1 to 5
	feedkit.Must(t, err)
	p.config = fmt.Sprintf(`{ name: shop, database: %q,
		tokens: [{ name: ops, token: admin-secret, admin: true }, { name: sales, token: sales-secret, types: [order] }],
		track: [{ type: order, table: orders, columns: [id, status, total], tenant: org, backfill: false }, { table: "public.*", exclude: [sessions] }],
		sinks: [{ id: billing, kind: ledger, dead_letters: true, from: { types: [invoice] } },
		        { id: warehouse, kind: mirror, from: { types: [users] }, config: { table: copies.users } }] }`, database)
	p.start()
	t.Cleanup(func() { p.stop() })

	var turn atomic.Int64
	transport := &http.Transport{DisableKeepAlives: true}
	front := httptest.NewServer(&httputil.ReverseProxy{
		Transport: transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: p.replicas.Load()[turn.Add(1)%2].HTTPAddr()})
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	t.Cleanup(func() { front.CloseClientConnections(); front.Close() })
	p.address = front.URL
	return p
}

func (p *pair) start() {
	ledger := connector.SinkKind[struct{}]{Name: "ledger", Open: func(context.Context, connector.SinkEnv, struct{}) (consumer.Sink, func(), error) {
		return billing{pair: p, Sink: effectsink.New(p.db, 1, func(_ context.Context, e consumer.Event) error {
			if e.EntityID == "bad" {
				return errors.New("no such account")
			}
			return nil
		})}, nil, nil
	}}
	kinds := []connector.Kind{ledger, mirrorsink.Kind}
	ctx, cancel := context.WithCancel(p.t.Context())
	var replicas [2]*Server
	for i := range replicas {
		var err error
		replicas[i], err = Start(ctx, load(p.t, p.config, kinds...), kinds, logTo(p.t.Output()))
		feedkit.Must(p.t, err)
	}
	p.replicas.Store(&replicas)
	p.stop = sync.OnceFunc(func() {
		cancel()
		feedkit.Must(p.t, errors.Join(replicas[0].Wait(), replicas[1].Wait()))
	})
}

func (p *pair) feed(replica int) *feed.Feed { return p.replicas.Load()[replica].feed }

func (p *pair) report(replica int, name, owner string) host.Reporter {
	reporter, err := host.NewReporter(p.t.Context(), p.feed(replica), feed.Identity{Name: name, Owner: owner, Filter: feed.Filter{Types: []string{"order"}}})
	feedkit.Must(p.t, err)
	return reporter
}

func TestOperatingTwoReplicasBehindOneAddress(t *testing.T) {
	t.Parallel()
	b := browser.Open(t)
	p := openPair(t)
	p.report(0, "export", "sales").Leave()
	p.report(1, "export", "ops").Leave()
	b.Do(chromedp.Navigate(p.address + "/#/tables"))
	b.Enter("token", "admin-secret")
	for _, step := range []struct {
		name string
		run  func(*testing.T, browser.Tab)
	}{
		{"tables", p.tables}, {"consumers", p.consumers}, {"dead letters", p.deadLetters}, {"replays", p.replays}, {"a limited token", p.limitedToken},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, b.In(t)) }) {
			return
		}
	}
}

func (p *pair) tables(t *testing.T, b browser.Tab) {
	b.See(`[aria-label=Published] tr`, "public.orders", "id, status, total", "tenant from org", "margin", "off")
	b.See(`[aria-label=Published] tr`, "public.users", "by the pattern public.*", "id, name, email, <b>notes</b>", "password_hash")
	b.See(`[aria-label="Skipped by a pattern"] tr`, "public.audit_log", "primary key")
	b.See(`[aria-label=Private] tr`, "public.sessions", "id, user_id")
	b.See(`[aria-label=Mirrors] tbody tr:only-child`, "warehouse", "copies users", "running", "consistent")
	elsewhere := p.report(1, "reports", "sales")
	elsewhere.Report(host.Progress{Subscribed: true, Copy: feed.Copy{Phase: consumer.Filling}})
	b.See(`[aria-label=Mirrors] tr`, "reports", "copies order", "filling")

	b.Press(`[aria-label="Backfill order"]`, "")
	b.Press("dialog button", "Start the backfill")
	b.See("tr", "public.orders", "finished", "2 rows")

	dbtest.Exec(t, p.db, `alter table orders disable trigger user`)
	b.Press(`[aria-label="Backfill order"]`, "")
	b.Press("dialog button", "Start the backfill")
	b.See("dialog", "disabled")
	b.Press("dialog button", "Cancel")
	b.See("tr", "public.orders", "may miss changes", "disabled")
	b.Screenshot("tables")
	dbtest.Exec(t, p.db, `alter table orders enable trigger user`)
}

func (p *pair) consumers(t *testing.T, b browser.Tab) {
	b.Press("nav a", "Overview")
	b.See(".alerts li", "export (token sales) is disconnected")
	b.See(".alerts li", "export (token ops) is disconnected")
	b.See("tr", "export (token sales)")

	// A kill leaves a replica's last report as it was. This one is ten seconds old.
	dbtest.Exec(t, p.db, `insert into outfeed.reports select role, owner, name, 'killed',
		'{"checkpoint": 99, "moved": "2100-01-01T00:00:00Z", "subscribed": true, "attempts": 9, "error": "of the dead"}', seen - 10000, expires + 3600000
		from outfeed.reports where role = 'consumer' and name = 'billing' limit 1`)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, p.address+"/v1/events?type=order", nil)
	feedkit.Must(t, err)
	request.Header = http.Header{"Accept": {"text/event-stream"}, "Authorization": {"Bearer sales-secret"}, "Connection": {"close"}}
	stream, err := http.DefaultClient.Do(request)
	feedkit.Must(t, err)
	defer func() { _ = stream.Body.Close() }()
	b.Press("nav a", "Consumers")
	b.See(`[aria-label="Plain connections"] tbody tr:only-child`, "127.0.0.1:", "order", "sales")
	b.See("tr", "billing", "2 copies", "idle")
	b.Until(`!find("main", "of the dead")`)

	b.Press(`[aria-label="Forget export (token sales)"]`, "")
	b.See("dialog", "Forget export (token sales)?")
	p.report(0, "export", "sales").Report(host.Progress{Subscribed: true})
	testkit.Eventually(t, "its report", func() bool {
		var present int64
		err := p.db.Raw(`select count(*) from outfeed.reports where name = 'export' and expires > seen`).Scan(&present).Error
		return err == nil && present == 1
	})
	b.Press("dialog button", "Forget")
	b.See("dialog", "export (token sales) has come back")
	b.Press("dialog button", "Cancel")
	b.Screenshot("replicas-consumers")
}

func (p *pair) deadLetters(t *testing.T, b browser.Tab) {
	b.Do(chromedp.Navigate(p.address + "/#/dead-letters?consumer=warehouse"))
	b.See("main", "None of warehouse", "Other consumers have 2 dead letters")
	b.Until(`!find("main", "No dead letters")`)
	b.Press("main a", "Show all")

	p.reach.Store(0)
	b.Press("button", "Retry all")
	b.See("main", "Retries wait while billing is", "the ledger is unavailable")
	b.Until(`[...document.querySelectorAll("tbody tr")].filter((row) => /no such account.*5 attempts.*retry is waiting/s.test(row.innerText)).length === 2`)
	b.Screenshot("waiting-letters")
	p.reach.Store(everything)
	b.Until(`[...document.querySelectorAll("tbody tr")].filter((row) => row.innerText.includes("6 attempts")).length === 2`)

	b.Press("button", "Drop all")
	b.See("dialog", "Drop 2 dead letters of billing?")
	feedkit.Must(t, p.feed(0).Append(p.db, feed.Event{EntityType: "invoice", EntityID: "bad", Type: "unseen"}))
	b.See("h2", "3 dead letters")
	b.Press("dialog button", "Drop")
	b.See("#toast", "Dropped 2 dead letters")
	b.See("tbody tr:only-child", "unseen")
}

func (p *pair) replays(_ *testing.T, b browser.Tab) {
	replay := func(after, until string) {
		b.Press(`[aria-label="Replay to billing"]`, "")
		b.Focus("input[name=until]", "")
		b.Do(chromedp.KeyEvent(until))
		b.Enter("after", after)
	}
	b.Press("nav a", "Sources and sinks")
	for _, refused := range [][3]string{{"", "", "Say where to begin"}, {"3", "2", "The last id must be above 3."}, {"9999", "", "That id is beyond the head"}} {
		replay(refused[0], refused[1])
		b.See("dialog", refused[2])
		b.Press("dialog button", "Cancel")
	}
	replay("3", "4")
	b.See("tr", "billing", "failed", "0 delivered, 1 rejected", "rejected every event")

	p.reach.Store(1)
	replay("0", "3")
	b.See("tr", "billing", "1 delivered", "at id 1", "the ledger is unavailable")
	b.Screenshot("held-replay")
	p.stop()
	p.reach.Store(2)
	p.start()
	b.See("tr", "billing", "2 delivered, 0 rejected", "up to 3; at id 2")
	b.Press("button", "Cancel replay")
	b.See("tr", "billing", "cancelled", "2 delivered")

	b.Press(`[aria-label="Rewind billing"]`, "")
	b.Enter("after", "3")
	b.See("#toast", "billing continues after id 3")
	b.Press(`[aria-label="Rewind billing"]`, "")
	b.Enter("after", "5")
	b.See("dialog", "tick “Allow a move forwards”")
	b.Press("dialog button", "Cancel")
}

func (p *pair) limitedToken(_ *testing.T, b browser.Tab) {
	b.Press("nav a", "Tables")
	b.Press("button", "Sign out")
	b.Enter("token", "sales-secret")
	b.See(`[aria-label=Published] tbody tr:only-child`, "public.orders", "id, status, total")
	b.Until(`!/users|sessions|audit_log|margin|warehouse/.test(document.body.innerText) && !find("main button")`)
	b.Screenshot("limited-tables")
}
