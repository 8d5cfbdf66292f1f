package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestStatusNamesATypeThatTheProducerDoesNotKnow(t *testing.T) {
	t.Parallel()
	path := dbtest.SQLitePath(t)
	dbtest.Exec(t, dbtest.Open(t, path), `create table "Order" (id bigint primary key)`, `create table copies (id bigint primary key)`)
	file := configFile(t, fmt.Sprintf(`database: %q
track: [{ type: Order, table: Order, columns: [id] }]
sinks: [{ id: own, kind: mirror, from: { types: [orders] }, config: { table: copies } }]`, path))
	startServe(t, "--config", file)
	var status outcome
	testkit.Eventually(t, "the warning", func() bool {
		status = runOutfeed(t, "status", "--config", file)
		return strings.Contains(status.stdout, "in vain")
	})
	status.expect(t, 3, `no table or event of type "orders"`)
}
