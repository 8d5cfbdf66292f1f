package feed_test

import (
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
)

func TestTypeWithACastToJSONIsItsText(t *testing.T) {
	r, _ := captureOnPostgres(t)
	r.exec(`create extension hstore`, `create domain labels as hstore`, `create type tagged as (n int, tags labels[])`, `create type plain as (n int)`,
		`create type curve as enum ('arc')`, `create function no_json(curve) returns json language plpgsql as $$ begin raise 'unsupported'; end $$`,
		`create cast (curve as json) with function no_json`,
		`create table shapes (id int primary key, tags hstore, many labels[], pair tagged, plain plain, curve curve, absent hstore)`)
	r.track("shapes", feed.Table{Type: "shape", History: true, Columns: strings.Fields("tags many pair plain curve absent")})
	r.exec(`insert into shapes values (1, 'a=>1', array['b=>NULL'::labels, null], '(1,{})', '(2)', 'arc')`)
	r.expectOneForm("shape", "1", `{"tags":"\"a\"=>\"1\"","many":["\"b\"=>NULL",null],"pair":"(1,{})","plain":{"n":2},"curve":"arc","absent":null}`)
}

type zeroedUser struct {
	ID        int64          `gorm:"primaryKey;autoIncrement:false"`
	DeletedAt gorm.DeletedAt `gorm:"zeroValue:1970-01-01 00:00:01;default:'1970-01-01 00:00:01'"`
}

func TestDeletedAtWithAZeroValue(t *testing.T) {
	captureOnEach(t, func(r *captureRig) {
		r.ok(r.db.AutoMigrate(&zeroedUser{}))
		r.track(&zeroedUser{}, feed.Table{Type: "user", Columns: []string{"id"}})
		created := r.do(`insert into zeroed_users (id) values (1)`, "created 1")
		r.expectStates(created, `{"id":1}`)
		r.ok(r.db.Delete(&zeroedUser{ID: 1}).Error)
		r.expect("deleted 1")
		r.expectStates(created, "gone")
		r.do(r.pick(`set local timezone = 'Asia/Tokyo'; `, "")+`update zeroed_users set deleted_at = '1970-01-01 00:00:01'`, "created 1")
		r.do(`insert into zeroed_users values (2, null)`) // GORM does not see it either
		r.backfill("user")
		r.expect("snapshot 1")
		r.expectProblem("")
	})
}

func TestTriggerSetsOnlyWhatItsTypesNeed(t *testing.T) {
	r, _ := captureOnPostgres(t)
	r.exec(`create table readings (id uuid primary key, name text, price numeric, doc jsonb, f float8, removed timestamptz)`)
	table := feed.Table{Type: "reading", Columns: strings.Fields("name price doc f"), SoftDelete: "removed"}
	for _, want := range []string{"search_path", "search_path extra_float_digits"} {
		r.track("readings", table)
		var got string
		r.ok(r.db.Raw(`select string_agg(split_part(setting, '=', 1), ' ') from pg_proc, unnest(proconfig) setting
			where oid in (select tgfoid from pg_trigger where tgrelid = 'readings'::regclass)`).Scan(&got).Error)
		if got != want {
			t.Errorf("with history %v, the trigger sets %s, want %s", table.History, got, want)
		}
		table.History = true
	}
}
