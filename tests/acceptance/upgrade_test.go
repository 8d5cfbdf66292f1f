package acceptance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/dburl"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestUpgrade(t *testing.T) {
	t.Parallel()
	if *newFixture != "" {
		t.Run("write", func(t *testing.T) { dbtest.EachURL(t, writeFixture) })
	}
	dumps, err := filepath.Glob(filepath.Join(fixtures, "*", "postgres.sql"))
	if err != nil || len(dumps) == 0 {
		t.Fatalf("there is no fixture: %v", err)
	}
	for _, dump := range dumps {
		dir := filepath.Dir(dump)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			dbtest.EachURL(t, func(t *testing.T, database string) { upgrade(t, filepath.Join(dir, filepath.Base(t.Name())), database) })
		})
	}
}

// upgrade restores a dump that writeFixture made, and carries on with this checkout's binary.
func upgrade(t *testing.T, fixture, database string) {
	dump, err := os.ReadFile(fixture + ".sql")
	must(t, err)
	served, err := os.ReadFile(fixture + ".jsonl")
	must(t, err)
	if dburl.IsPostgres(database) {
		dbtest.Psql(t, database, string(dump))
		equal(t, "the waiting rows", dbtest.Psql(t, database, "select count(*) from outfeed.pending"), "2\n")
	} else {
		run(t, exec.Command(testkit.Program(t, "sqlite3"), "-bail", database, ".read "+fixture+".sql"))
	}

	i := newInstallation(t, database)
	i.outfeed("migrate", "--db", database)
	// The old release's triggers must work until a server replaces them.
	dbtest.Exec(t, i.db, "insert into users values (3, 'Edsger', 'umbrella', null)")
	i.serve()
	dbtest.Exec(t, i.db, "update users set deleted_at = '2026-01-01' where id = 2")

	type event struct {
		replayed
		TenantID string `json:"tenant_id"`
		Payload  json.RawMessage
		Metadata map[string]string
	}
	now := i.replay()
	before, after := jsonLines[map[string]json.RawMessage](t, string(served)), jsonLines[map[string]json.RawMessage](t, now)
	equal(t, "the numbers of events, before and after", []int{len(before), len(after)}, []int{4, 8})
	for n, fields := range before {
		equal(t, "the transaction of an event that was stored before", string(after[n]["transaction_id"]), string(fields["id"]))
		for name, value := range fields {
			equal(t, fmt.Sprintf("%s of event %s", name, fields["id"]), decoded(t, after[n][name]), decoded(t, value))
		}
	}
	// Loading the dump was a restore, after which PostgreSQL's ids skip ahead.
	skipped := jsonLines[event](t, now)[len(before)].ID - 6
	equal(t, "whether ids were skipped", skipped > 0, dburl.IsPostgres(database))
	var later []string
	for _, e := range jsonLines[event](t, now)[len(before):] {
		payload, err := json.Marshal(e.Payload)
		must(t, err)
		later = append(later, strings.Join([]string{fmt.Sprint(e.ID - skipped), e.EventType, e.EntityType, e.EntityID, e.TenantID, string(payload), e.Metadata["by"]}, "|"))
	}
	equal(t, "the later events", later, []string{
		`6|updated|user|1|acme|{"id":1,"name":"Grace"}|`,
		`7|paid|order|42||{"total":12}|card`,
		`8|created|user|3|umbrella|{"id":3,"name":"Edsger"}|`,
		`9|deleted|user|2|acme|null|`,
	})

	_, err = firstResponse(t, i.addr, &outfeedv1.SubscribeRequest{Start: &outfeedv1.SubscribeRequest_AfterId{AfterId: 1}})
	equal(t, "the answer to a start below the floor", status.Code(err), codes.OutOfRange)

	store, err := consumer.OpenStore(t.Context(), i.db, "")
	must(t, err)
	checkpoint, err := store.Load(t.Context(), "billing")
	must(t, err)
	first, err := firstResponse(t, i.addr, &outfeedv1.SubscribeRequest{Start: &outfeedv1.SubscribeRequest_Cursor{Cursor: checkpoint.Cursor}})
	must(t, err)
	equal(t, "the checkpoint's id and its cursor's", []int64{checkpoint.ID, first.Position}, []int64{5, 5})
	equal(t, "the ids billed", i.bill(9+skipped), []int64{6 + skipped, 7 + skipped, 8 + skipped, 9 + skipped})

	letters, err := store.DeadLetters(t.Context(), "billing", 0, 10)
	must(t, err)
	equal(t, "the number of dead letters", len(letters), 1)
	letter := letters[0].Event
	equal(t, "the dead letter", []any{letter.ID, letter.EntityID, letter.Payload, letter.Metadata, strings.Contains(letters[0].Error, "no price for files")},
		[]any{int64(4), fileEvent.EntityID, fileEvent.Payload, fileEvent.Metadata, true})

	i.awaitCopies("Grace Edsger")
}

// decoded is a JSON value with its numbers' digits, however its strings are escaped.
func decoded(t *testing.T, text json.RawMessage) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	must(t, decoder.Decode(&value))
	return value
}
