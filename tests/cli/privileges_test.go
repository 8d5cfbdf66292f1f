package cli_test

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// Roles belong to a whole server, so the test has its own.
func TestTheDocumentedPrivilegesSuffice(t *testing.T) {
	t.Parallel()
	blocks := regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllStringSubmatch(readDoc(t, "security.md"), -1)
	if len(blocks) != 2 {
		t.Fatalf("security.md has %d blocks of SQL, want the administrator's and the owner's", len(blocks))
	}
	admin := dbtest.StartServer(t).NewDatabase()
	as := func(role string) string {
		u, err := url.Parse(admin)
		feedkit.Must(t, err)
		u.User = url.User(role)
		return u.String()
	}
	dbtest.Psql(t, admin, `create table tenants (id int primary key, name text); insert into tenants values (1, 'before');
		create table copies (like tenants including all); create role app login; grant all on tenants to app;`)
	dbtest.Psql(t, admin, blocks[0][1]+"grant select, insert, update, delete on copies to outfeed_server;")
	file := configFile(t, fmt.Sprintf(`
database: %q
track: [{ type: tenant, table: tenants, columns: [id, name] }]
retention: [{ type: ping, delete_after: 1s }]
sources: [{ id: in, kind: grpc, config: { bind: %q } }]
sinks: [{ id: copy, kind: mirror, from: { types: [tenant] }, config: { table: copies } }]
`, as("outfeed_server"), testkit.FreeAddr(t)))
	runOutfeed(t, "migrate", "--config", file, "--triggers", "--db", as("outfeed_owner")).expect(t, 0)
	dbtest.Psql(t, as("outfeed_owner"), blocks[1][1])

	s := startServe(t, "--config", file)
	dbtest.Psql(t, as("app"), `insert into tenants values (2, 'after')`)
	dbtest.Psql(t, as("outfeed_writer"), `select outfeed.append('order', '42', 'paid', payload => '{"card": "4111"}'); select outfeed.append('ping', '1', 'sent')`)
	testkit.Eventually(t, "the backfilled row and the new one in the mirror", func() bool {
		return strings.TrimSpace(dbtest.Psql(t, admin, `select string_agg(name, ' ' order by id) from copies`)) == "before after"
	})
	s.awaitMetrics(t, `pruned_events_total{cause="expired",.*} 1`, `database_up{.*} 1`, `consumer_state{consumer="copy",.*state="idle"} 1`)
	if page := s.text(t, "/v1/events?type=order"); !strings.Contains(page, "4111") {
		t.Errorf("the writer's event is missing: %s", page)
	}
	runOutfeed(t, "backfill", "--config", file).expect(t, 0)
	runOutfeed(t, "erase", "--config", file, "--type", "order", "--entity", "42").expect(t, 0)
	if page := s.text(t, "/v1/events?type=order"); strings.Contains(page, "4111") {
		t.Errorf("the payload was not erased: %s", page)
	}
	if s.Stop() != 0 || strings.Contains(s.Stderr(), "permission denied") || strings.Contains(s.Stderr(), "level=ERROR") {
		t.Errorf("the server's log:\n%s", s.Stderr())
	}

	for role, statements := range map[string][]string{
		"outfeed_owner":  {`delete from tenants`},
		"outfeed_server": {`delete from tenants`, `drop table outfeed.events`, `create table outfeed.more ()`, `delete from outfeed.migrations`},
		"outfeed_writer": {`table outfeed.events`, `table outfeed.pending`, `table tenants`, `select outfeed.pass(0, 0, null, true)`},
		"app":            {`select outfeed.append('order', '1', 'paid')`},
	} {
		db := dbtest.Open(t, as(role))
		for _, statement := range statements {
			if err := db.Exec(statement).Error; err == nil || !strings.Contains(err.Error(), "42501") {
				t.Errorf("%s: %s: got %v, want a lack of privilege", role, statement, err)
			}
		}
	}
}
