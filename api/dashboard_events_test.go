package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/browser"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func ratesOfAYoungQuietTenant(t *testing.T, b browser.Tab) {
	s := openSite(t, dbtest.SQLitePath(t))
	s.append(feed.Event{EntityType: "order", EntityID: "1", Type: "placed", TenantID: "acme"})
	s.exec(`with recursive n(i) as (select 1 union all select i + 1 from n where i < 12000)
		insert into outfeed_events (time, high_time, entity_type, entity_id, event_type, tenant_id)
		select time, high_time, 'order', i, 'placed', 'globex' from n, (select * from outfeed_events limit 1)`)
	s.visit(b, "acme", "")
	for _, period := range []string{"24h", "1h", "5m"} {
		b.Press(".periods button", period)
		b.Until(`find(".legend li")?.innerText === %q && find(".chart rect") && find(".levels", "/s")`, "order 1 event in "+period)
	}
}

// trackOrders returns a site whose orders keep their history and their changes.
func trackOrders(t *testing.T) *site {
	s := openSite(t, dbtest.PostgresURL(t))
	s.exec(`create table orders (id int primary key, org text, doc jsonb)`)
	table := feed.Table{Type: "order", Columns: []string{"id", "doc"}, Tenant: "org", History: true, Changes: true, NoBackfill: true}
	feedkit.Must(t, s.feed.Track(t.Context(), "orders", table))
	return s
}

func changesByPath(t *testing.T, b browser.Tab) {
	s := trackOrders(t)
	s.exec(`insert into orders values (1, 'acme', '{"bill": {"city": "Oslo"}, "ship": {"city": "Rome"}, "tags": [1, 2, 3], "gift": true}')`,
		`update orders set doc = jsonb_set(doc, '{ship,city}', '"Oslo"')`,
		`update orders set doc = jsonb_set(doc, '{tags}', '[1, 1]')`,
		`select outfeed.append('order', '1', 'viewed')`,
		`update orders set doc = doc - 'gift'`)
	s.append(feed.Event{EntityType: "order", EntityID: "1", Type: "noted", Payload: []byte(`{"note": "call first"}`)})
	s.exec(`update orders set doc = doc || '{"total": 9007199254740993}'`, `delete from orders`)
	s.append(feed.Event{EntityType: "cart", EntityID: "1", Type: "filled", Payload: []byte(`{"a": {}, "b": [], "n": 9007199254740992}`)},
		feed.Event{EntityType: "cart", EntityID: "1", Type: "viewed"},
		feed.Event{EntityType: "cart", EntityID: "1", Type: "filled", Payload: []byte(`{"n": 9007199254740993, "b": {}, "a": {}}`)})

	expect := func(id int, added, removed string) {
		t.Helper()
		b.Press(fmt.Sprintf(`.timeline a[href$="event=%d"]`, id), "")
		b.See("h2", fmt.Sprint("As of event ", id))
		for tag, want := range map[string]string{"mark": added, "del": removed} {
			b.Until(`[...document.querySelectorAll(%q)].map((e) => e.textContent).join("|").replace(/\s/g, "") === %q`, tag, want)
		}
	}
	s.visit(b, "ada", "entity?type=order&entity=1")
	b.See(`[aria-label="Previous values"]`, "the last state", `"total": 9007199254740993`)
	expect(1, "", "")
	b.Until(`!find('[aria-label="Previous values"]')`)
	expect(2, `"city":"Oslo"`, `"city":"Rome"`)
	b.See(`[aria-label="Previous values"] .head`, "doc")
	b.See(`[aria-label="Previous values"] pre`, `"city": "Rome"`)
	expect(3, `1`, `2|3`)
	b.Screenshot("changes")
	expect(5, "", `"gift":true`)
	expect(7, `"total":9007199254740993`, "")
	s.visit(b, "ada", "entity?type=cart&entity=1")
	expect(11, `"n":9007199254740993,|"b":{},`, `"n":9007199254740992,|"b":[],`)
}

func entityAcrossTenants(t *testing.T, b browser.Tab) {
	const state = `[aria-label="Current state"]`
	s := trackOrders(t)
	s.exec(`insert into orders values (1, 'acme', '"first"')`, `update orders set org = 'globex', doc = '"moved"'`, `select outfeed.append('order', '1', 'viewed')`)
	for _, event := range []string{"viewed", "deleted"} {
		s.visit(b, "ada", "events")
		b.Until(`((row) => row && (row.querySelector("a").click(), true))(find("tbody tr", %q))`, event)
		b.See(".timeline", "no tenant", "tenant acme", "tenant globex")
		b.See(state, "moved")
	}
	b.Screenshot("moved")
	s.exec(`update orders set doc = '"later"'`)
	b.See(state, "later")
	b.See(".timeline li:first-child", "updated")

	s.visit(b, "acme", "entity?type=order&entity=1")
	b.See(state, "The entity is gone")
	b.Until(`document.querySelectorAll(".timeline li").length === 2 && !/globex|moved|later/.test(document.body.innerText)`)

	// Where nothing says that they are one entity, each tenant's state is its own.
	s.append(feed.Event{EntityType: "cart", EntityID: "1", Type: "filled", TenantID: "acme", Payload: []byte(`{"of": "acme"}`)},
		feed.Event{EntityType: "cart", EntityID: "1", Type: "filled", TenantID: "globex", Payload: []byte(`{"of": "globex"}`)})
	s.visit(b, "ada", "entity?type=cart&entity=1")
	b.See(state, "for tenant globex", `"of": "globex"`)
	b.Press(".timeline a", "acme")
	b.See(state, "for tenant acme", `"of": "acme"`)
}

func idsAsWritten(t *testing.T, b browser.Tab) {
	s := openSite(t, dbtest.SQLitePath(t))
	ids := []string{"a b", " a b", "a b ", "a  b", "a\u200b b", "a\u00a0b", "a\tb", `a\tb`, " "}
	for _, id := range ids {
		s.append(feed.Event{EntityType: "user", EntityID: id, Type: "seen"})
	}
	long := strings.Repeat("0123456789", 12)
	s.append(feed.Event{EntityType: "a_type_with_quite_a_long_name", EntityID: long, Type: "an_event_with_quite_a_long_name", TenantID: long})
	s.visit(b, "ada", "events")
	b.Until(`document.querySelectorAll("td .spaces").length === 4`)
	b.Until(`[...document.querySelectorAll("td .unseen")].filter((e) => e.offsetWidth > 10).length === 3`)
	b.Screenshot("ids")
	for i := range ids {
		row := fmt.Sprintf(`tr[data-key="%d"]`, i+1)
		b.Copy(row + " a")
		b.Paste("entity")
		b.See("tbody "+row+":only-child", "user")
		b.Press("button", "Clear")
		b.See("tbody", long)
	}
	b.Press("tbody a", long)
	b.See("dl", long)
	b.Screenshot("long-id")
}

func untilIncludesItsSecond(t *testing.T, b browser.Tab) {
	s := openSite(t, dbtest.SQLitePath(t))
	s.append(feedkit.Events("order", 4)...)
	for i, micros := range []int{-1, 0, 999_999, 1_000_000} {
		s.exec(fmt.Sprintf(`update outfeed_events set time = %[1]d, high_time = %[1]d where id = %d`, 1_700_000_001_000_000+micros, i+1))
	}
	s.visit(b, "ada", "events")
	for _, field := range []string{"since", "until"} {
		b.Until(`find("input[name=%s]").value = find('tr[data-key="3"] time').innerText.replace(" ", "T")`, field)
	}
	b.Press("button", "Filter")
	b.Until(`[...document.querySelectorAll("tbody tr")].map((row) => row.dataset.key).join() === "3,2"`)
}

func backKeepsThePlace(t *testing.T, b browser.Tab) {
	s := openSite(t, dbtest.SQLitePath(t))
	s.append(feedkit.Events("order", 120)...)
	s.visit(b, "ada", "events")
	b.Press("button", "Load older")
	const link = `tr[data-key="30"] a`
	b.Focus(link, "")
	b.Until(`window.place = scrollY`)
	b.Press(link, "")
	b.See("h2", "As of event 30")
	s.append(feedkit.Events("later", 3)...)
	b.Back()
	b.Until(`document.querySelectorAll("tbody tr").length === 100 && scrollY === place && document.activeElement === find(%q)`, link)
	b.Press("button", "Filter")
	b.See("tbody tr", "later")

	b.Press("nav a", "Live")
	b.See("main .pill", "live")
	s.append(feedkit.Events("seen", 1)...)
	b.Press("tbody a", "1")
	b.See("h1", "seen")
	s.append(feedkit.Events("away", 1)...)
	b.Back()
	b.See("main", "2 events so far", "seen", "away")
}
