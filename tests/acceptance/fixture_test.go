package acceptance

import (
	"context"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/gormsink"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

const fixtures = "testdata/upgrade"

var newFixture = flag.String("fixture", "", "write the dumps of this checkout's format into the `folder` of this name in "+fixtures)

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

func (i *installation) awaitCopies(want string) {
	testkit.Eventually(i.t, "the mirror to hold "+want, func() bool {
		var names []string
		must(i.t, i.db.Raw("select name from user_copies order by id").Scan(&names).Error)
		return strings.Join(names, " ") == want
	})
}

// bill runs the consumer "billing", which cannot handle files, until it has handled an id. It returns the ids handled.
func (i *installation) bill(until int64) (ids []int64) {
	ctx, cancel := context.WithTimeout(i.t.Context(), testkit.Patience)
	defer cancel()
	config := consumer.Config{Name: "billing", DeadLetterAfter: 1, Observe: func(s consumer.Status) {
		if s.Checkpoint >= until {
			cancel()
		}
	}}
	sink := gormsink.New(i.db, func(_ *gorm.DB, e consumer.Event) error {
		if e.EntityType == "file" {
			return errors.New("no price for files")
		}
		ids = append(ids, e.ID)
		return nil
	})
	sink.MaxBatch = 1
	must(i.t, consumer.Run(ctx, feedkit.Dial(i.t, i.addr), config, sink))
	return ids
}

var fileEvent = feed.Event{
	EntityType: "file", EntityID: "a'b\n", Type: "stored", TenantID: "acme",
	ContentType: "application/octet-stream", Payload: []byte{0, 0xff, '\\'}, Metadata: map[string]string{"origin": "Zürich"},
}

// writeFixture makes the history that TestUpgrade expects, and dumps it.
func writeFixture(t *testing.T, database string) {
	i := newInstallation(t, database)
	dbtest.Exec(t, i.db, "create table users (id integer primary key, name text, org text, deleted_at timestamp)",
		"create table user_copies (id integer primary key, name text)", "insert into users values (1, 'Ada', 'acme', null)")
	i.serve()
	i.awaitCopies("Ada") // event 1, a snapshot
	producer := feedkit.Open(t, i.db, feed.Config{Attach: true})
	must(t, producer.Append(i.db, feed.Event{EntityType: "session", EntityID: "1", Type: "opened"}))
	dbtest.Exec(t, i.db, "insert into users values (2, 'Zoë', 'acme', null)")
	must(t, producer.Append(i.db, fileEvent))
	publish := testkit.Command(t, "publish", "--addr", i.ingest, "--stream", "meter", "--attr-from", "idempotency_key=key")
	publish.Stdin = strings.NewReader(`{"key": "first", "reading": 9007199254740993}`)
	run(t, publish)
	equal(t, "the ids billed", i.bill(5), []int64{1, 2, 3, 5})
	i.awaitCopies("Ada Zoë")
	i.Stop()

	i.outfeed("prune", "--db", database, "--config", testkit.WriteFile(t, "outfeed.yaml", "retention: [{ type: session, delete_after: 1ms }]"))
	i.serve()
	served := i.replay()
	i.Stop()
	// On PostgreSQL these two wait for their ids.
	dbtest.Exec(t, i.db, "update users set name = 'Grace' where id = 1")
	must(t, producer.Append(i.db, feed.Event{EntityType: "order", EntityID: "42", Type: "paid", Payload: []byte(`{"total":12}`), Metadata: map[string]string{"by": "card"}}))

	var dump string
	if dburl.IsPostgres(database) {
		// Only recent versions of psql know \restrict.
		dump = regexp.MustCompile(`(?m)^\\(un)?restrict .*\n`).ReplaceAllString(dbtest.Tool(t, "pg_dump", "--no-owner", "--dbname", database), "")
	} else {
		dump = run(t, exec.Command(testkit.Program(t, "sqlite3"), database, ".dump"))
	}
	base := filepath.Join(fixtures, *newFixture, filepath.Base(t.Name()))
	must(t, os.MkdirAll(filepath.Dir(base), 0o755))
	must(t, os.WriteFile(base+".sql", []byte(dump), 0o644))
	must(t, os.WriteFile(base+".jsonl", []byte(served), 0o644))
}
