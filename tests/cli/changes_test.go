package cli_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestChangesAndWhereReachCommandsAndSinks(t *testing.T) {
	t.Parallel()
	var received testkit.Buffer
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&received, r.Body) }))
	t.Cleanup(hook.Close)
	database := dbtest.PostgresURL(t)
	db := dbtest.Open(t, database)
	dbtest.Exec(t, db, `create table orders (id int primary key, status text, total int)`, `create table lines (id int primary key, n int)`)
	s := startServe(t, "--db", database, "--track", "orders:type=order:changes=true:where=status::text <> 'draft'", "--config", configFile(t, `
track:
  - { table: "public.l*", changes: true }
sinks:
  - { id: hooks, kind: webhook, from: { types: [order], changed: [status] }, config: { url: "`+hook.URL+`", secret: "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw" } }
`))
	dbtest.Exec(t, db, `insert into orders values (1, 'draft', 1)`, `update orders set status = 'new'`, `update orders set total = 2`,
		`update orders set status = 'paid'`, `insert into lines values (1, 5)`, `delete from lines`)

	const paid = `"changed":["status"],"previous":{"status":"new"}`
	replay := func(args ...string) outcome {
		return runOutfeed(t, append([]string{"replay", "--json", "--addr", s.grpc}, args...)...)
	}
	replay().expect(t, 0, `"changed":["total"],"previous":{"total":1}`, paid, `"previous":{"id":1,"n":5}`)
	if got := replay("--changed", "status").expect(t, 0, paid).stdout; strings.Count(got, "\n") != 1 {
		t.Errorf("the filter printed\n%s", got)
	}
	replay("--changed", "stauts").expect(t, exitFailure, `"stauts"`)
	testkit.Eventually(t, "the webhook", func() bool { return strings.Contains(received.String(), paid) })
	if got := received.String(); strings.Count(got, `"event_type"`) != 1 {
		t.Errorf("the webhook got %s", got)
	}
}
