package feed_test

import (
	"fmt"
	"testing"
)

func TestFunctionPutsBackAKeyThatItsStatementDeleted(t *testing.T) {
	const insert = `insert into items (id, org, name) values ($1, 'a', 'again')`
	for language, body := range map[string]string{"sql": insert, "plpgsql": "begin " + insert + "; end"} {
		for _, rows := range []int{2, 300} { // the second is more than the notes hold
			t.Run(fmt.Sprint(language, rows), func(t *testing.T) {
				r, _ := captureOnPostgres(t)
				r.trackItems()
				table := itemsTable()
				table.Type, table.History = "kept", true
				r.track("items", table)
				r.exec(fmt.Sprintf(`insert into items (id, org) select n, 'a' from generate_series(1, %d) n`, rows),
					fmt.Sprintf(`create function requeue(bigint) returns void language %s as $$ %s $$`, language, body),
					`with taken as (delete from items returning id) select requeue(id) from taken where id > 1`)
				r.expectLastEventsMatchRows()
			})
		}
	}
}
