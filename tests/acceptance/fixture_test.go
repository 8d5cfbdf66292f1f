package acceptance

import (
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

// installation is the server of a fixture: it tracks a table, mirrors it, and has a source.
type installation struct {
	*server
	t                *testing.T
	db               *gorm.DB
	database, ingest string
}

func (i *installation) serve() {
	i.server = serve(i.t, "--db", i.database, "--config", testkit.WriteFile(i.t, "outfeed.yaml", `
track: [{ type: user, table: users, columns: [id, name], tenant: org, soft_delete: deleted_at, history: true }]
sources: [{ id: ingest, kind: grpc, config: { bind: "`+i.ingest+`" } }]
sinks: [{ id: copy, kind: mirror, from: { types: [user] }, config: { table: user_copies } }]`))
}

func newInstallation(t *testing.T, database string) *installation {
	return &installation{t: t, db: dbtest.Open(t, database), database: database, ingest: testkit.FreeAddr(t)}
}

func (i *installation) outfeed(args ...string) string { return run(i.t, testkit.Command(i.t, args...)) }

func (i *installation) replay() string { return i.outfeed("replay", "--json", "--addr", i.addr) }

func (i *installation) awaitBackfills() {
	testkit.Eventually(i.t, "the backfills", func() bool { return count(i.t, i.db, own(i.db, "tracks")+" where backfill = 'running'") == 0 })
}

func (i *installation) awaitCopies(want string) {
	testkit.Eventually(i.t, "the mirror to hold "+want, func() bool {
		var names []string
		must(i.t, i.db.Raw("select name from user_copies order by id").Scan(&names).Error)
		return strings.Join(names, " ") == want
	})
}
