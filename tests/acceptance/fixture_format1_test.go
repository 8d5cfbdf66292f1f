package acceptance

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/gormsink"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dburl"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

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

// writeFormat1 makes the history that openFormat1 expects, and returns what it served.
func writeFormat1(t *testing.T, database string) (served string) {
	i := newInstallation(t, database)
	dbtest.Exec(t, i.db, "create table users (id integer primary key, name text, org text, deleted_at timestamp)",
		"create table user_copies (id integer primary key, name text)", "insert into users values (1, 'Ada', 'acme', null)")
	i.serve()
	i.awaitBackfills() // event 1, a snapshot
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
	served = i.replay()
	i.Stop()
	// On PostgreSQL these two wait for their ids.
	dbtest.Exec(t, i.db, "update users set name = 'Grace' where id = 1")
	must(t, producer.Append(i.db, feed.Event{EntityType: "order", EntityID: "42", Type: "paid", Payload: []byte(`{"total":12}`), Metadata: map[string]string{"by": "card"}}))
	return served
}

func openFormat1(t *testing.T, database, served string) {
	i := newInstallation(t, database)
	if dburl.IsPostgres(database) {
		equal(t, "the waiting rows", count(t, i.db, "outfeed.pending"), 2)
	}
	// Loading the dump was a restore, which a table's fingerprint shows. Format 1 has none.
	fingerprinted := i.db.Migrator().HasTable(own(i.db, "patterns"))
	i.outfeed("migrate", "--db", database)
	// The old release's triggers must work until a server replaces them.
	dbtest.Exec(t, i.db, "insert into users values (3, 'Edsger', 'umbrella', null)")
	i.serve()
	i.awaitBackfills()
	dbtest.Exec(t, i.db, "update users set deleted_at = '2026-01-01' where id = 2")

	now := i.replay()
	equal(t, "the number of events served before", strings.Count(served, "\n"), 4)
	expectUnchanged(t, served, now)
	var ids []int64
	var later []string
	for _, e := range jsonLines[struct {
		replayed
		TenantID string `json:"tenant_id"`
		Payload  json.RawMessage
		Metadata map[string]string
	}](t, now)[4:] {
		payload, err := json.Marshal(e.Payload)
		must(t, err)
		ids = append(ids, e.ID)
		if e.EventType != "snapshot" || !fingerprinted {
			later = append(later, strings.Join([]string{e.String(), e.TenantID, string(payload), e.Metadata["by"]}, "|"))
		}
	}
	equal(t, "the later events", later, []string{
		`user 1 updated|acme|{"id":1,"name":"Grace"}|`,
		`order 42 paid||{"total":12}|card`,
		`user 3 created|umbrella|{"id":3,"name":"Edsger"}|`,
		`user 2 deleted|acme|null|`,
	})
	equal(t, "their ids", ids, feedkit.Range(ids[0], ids[0]+int64(len(ids))-1))
	equal(t, "whether the restore has skipped ids", ids[0] != 6, dburl.IsPostgres(database))

	_, err := firstResponse(t, i.addr, &outfeedv1.SubscribeRequest{Start: &outfeedv1.SubscribeRequest_AfterId{AfterId: 1}})
	equal(t, "the answer to a start below the floor", status.Code(err), codes.OutOfRange)

	store, err := consumer.OpenStore(t.Context(), i.db, "")
	must(t, err)
	checkpoint, err := store.Load(t.Context(), "billing")
	must(t, err)
	first, err := firstResponse(t, i.addr, &outfeedv1.SubscribeRequest{Start: &outfeedv1.SubscribeRequest_Cursor{Cursor: checkpoint.Cursor}})
	must(t, err)
	equal(t, "the checkpoint's id and its cursor's", []int64{checkpoint.ID, first.Position}, []int64{5, 5})
	equal(t, "the ids billed", i.bill(ids[len(ids)-1]), ids)

	letters, err := store.DeadLetters(t.Context(), "billing", 0, 10)
	must(t, err)
	equal(t, "the number of dead letters", len(letters), 1)
	letter := letters[0].Event
	equal(t, "the dead letter", []any{letter.ID, letter.EntityID, letter.Payload, letter.Metadata, strings.Contains(letters[0].Error, "no price for files")},
		[]any{int64(4), fileEvent.EntityID, fileEvent.Payload, fileEvent.Metadata, true})

	i.awaitCopies("Grace Edsger")
}
