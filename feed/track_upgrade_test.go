package feed_test

import (
	"strings"
	"testing"
)

// asFormat1 makes a tracked type look as format 1 left it: no fingerprint, and triggers of another text.
func (r *captureRig) asFormat1() {
	r.Helper()
	r.exec(r.own(`update outfeed.tracks set fingerprint = null, requests = '[]', generation = 0`))
	var statements []string
	r.ok(r.db.Raw(r.pick(
		`select replace(pg_get_functiondef(tgfoid), 'declare', 'declare /* other */') from pg_trigger where tgname like '!%truncate'`,
		`select 'drop trigger ' || name || '; ' || replace(sql, ' begin', ' begin /* other */') from sqlite_master where type = 'trigger' and tbl_name = 'items'`,
	)).Scan(&statements).Error)
	r.exec(statements...)
}

func (r *captureRig) own(statement string) string {
	return r.pick(statement, strings.ReplaceAll(statement, "outfeed.", "outfeed_"))
}

func TestFormat1TypeIsAdoptedWithoutABackfill(t *testing.T) {
	for name, adopt := range map[string]func(r *captureRig){
		"by Track":   func(r *captureRig) { r.track("items", itemsTable()) },
		"by a check": func(r *captureRig) { r.check() },
	} {
		t.Run(name, func(t *testing.T) {
			captureOnEach(t, func(r *captureRig) {
				r.trackItems()
				r.do(`insert into items (id, name) values (1, 'a')`, "created 1")
				r.asFormat1()
				r.expectProblem("")
				adopt(r)
				var older int
				r.ok(r.db.Raw(r.pick(`select count(*) from pg_proc where prosrc like '%/* other */%'`,
					`select count(*) from sqlite_master where sql like '%/* other */%'`)).Scan(&older).Error)
				if got := r.tracking(); older > 0 || got.Generation != 0 {
					r.Fatalf("%d older triggers are left, and the type is %+v", older, got)
				}
				r.expectMigration(migration{statements: steps(`alter table items drop name
alter table items add name text`), events: []string{"snapshot 1"}})
			})
		})
	}
}

// These are the statements with which a replica of format 1 refits a type, and notes a renamed column.
func TestFormat1ReplicaUndoesNothing(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.trackItems()
		r.do(`insert into items (id, name) values (1, 'a')`, "created 1")
		r.exec(`alter table items rename name to title`)
		r.check()
		refit := r.own(`insert into outfeed.tracks (entity_type, definition, history, no_backfill, backfill, step) values ('item', '{}', false, false, 'off', 0)
			on conflict (entity_type) do update set definition = excluded.definition, history = excluded.history, no_backfill = excluded.no_backfill`)
		if err := r.db.Exec(refit).Error; err == nil || !strings.Contains(err.Error(), "newer version") {
			r.Errorf("the refit gave %v", err)
		}
		note := r.own(`insert into outfeed.gaps (entity_type) values ('item') on conflict do nothing`)
		r.expectMigration(migration{statements: []string{note}})

		var definition string
		r.ok(r.db.Raw(r.own(`select definition from outfeed.tracks`)).Scan(&definition).Error)
		if strings.Contains(definition, `"name":"title"`) {
			r.Errorf("it would publish the column under its new name: %s", definition)
		}
	})
}
