package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

func (s postgresTracks) triggerFunction(entityType string) string {
	return sqldb.Quote(s.db.Schema) + "." + s.captureName(entityType) + "()"
}

// dropFunction takes the triggers with it, wherever they are.
func (s postgresTracks) dropFunction(entityType string) string {
	return "drop function if exists " + s.triggerFunction(entityType) + " cascade"
}

// triggerNames start with "!" because triggers fire in the order of their names. If one of the host's
// came first and changed the row again, the events would be in the wrong order.
func (s postgresTracks) triggerNames(entityType string) (row, truncate string) {
	row = "!" + s.captureName(entityType)
	return row, row + "_truncate"
}

// findTriggers lists a table and its partitions, the table first, with the state of both triggers on
// each. Unlike pg_partition_tree, it waits for no lock.
const findTriggers = `
with recursive tree (oid, depth) as (
  select c.oid, 0 from pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid = c.relnamespace
  where n.nspname = $1 and c.relname = $2
  union all
  select i.inhrelid, depth + 1 from tree join pg_catalog.pg_inherits i on i.inhparent = tree.oid
), routine as (
  select p.oid, p.prosrc from pg_catalog.pg_proc p join pg_catalog.pg_namespace n on n.oid = p.pronamespace
  where n.nspname = $3 and p.proname = $4
), ours as (
  select g.tgrelid, g.tgname, g.tgenabled::text from pg_catalog.pg_trigger g join routine on routine.oid = g.tgfoid
)
select format('%I.%I', n.nspname, c.relname), c.relkind = 'f', c.relowner::regrole::text,
  c.relkind = 'p' and exists (select from routine where not pg_catalog.has_function_privilege(c.relowner, routine.oid, 'execute')),
  coalesce(pg_catalog.has_table_privilege(c.oid, 'update, delete, truncate'), false), pg_catalog.pg_has_role(c.relowner, 'usage'),
  coalesce((select tgenabled from ours where tgrelid = c.oid and tgname = $5), ''),
  coalesce((select tgenabled from ours where tgrelid = c.oid and tgname = $6), ''),
  case when depth = 0 then coalesce((select prosrc from routine), '') else '' end,
  exists (select from ours where tgname = $5 and tgrelid not in (select oid from tree))
from tree join pg_catalog.pg_class c on c.oid = tree.oid join pg_catalog.pg_namespace n on n.oid = c.relnamespace
order by depth, 1`

// The states of an enabled trigger. Only one that is enabled always fires under session_replication_role = replica.
const (
	onOrigin = "O"
	always   = "A"
)

// member is a tracked table or one of its partitions. A trigger's state is empty if it is missing.
type member struct {
	name, owner       string
	foreign           bool
	barred            bool // its owner may not run the function, and so cannot add partitions
	lockable          bool // this role may use LOCK TABLE
	owned             bool // this role may use ALTER TABLE
	row, truncate     string
	source            string
	triggersOnAnother bool
}

func (s postgresTracks) inspect(ctx context.Context, q sqldb.Querier, track Track, force bool) (inspection, error) {
	t := track.Table
	row, truncate := s.triggerNames(track.Type)
	fields := func(m *member) []any {
		return []any{&m.name, &m.foreign, &m.owner, &m.barred, &m.lockable, &m.owned, &m.row, &m.truncate, &m.source, &m.triggersOnAnother}
	}
	members, err := sqldb.All(ctx, q, fields, findTriggers, t.Schema, t.Name, s.db.Schema, s.captureName(track.Type), row, truncate)
	if err != nil {
		return inspection{}, err
	}
	if len(members) == 0 {
		return inspection{}, table.Problemf("there is no table %q", t)
	}

	var result inspection
	root, source, function := members[0], s.triggerSource(track), s.triggerFunction(track.Type)
	outdated := force || root.source != source || root.triggersOnAnother
	off := func(state string) bool { return state == "D" || state == "R" }
	for _, m := range members {
		switch {
		case m.row == "", m == root && m.truncate == "":
			result.lost = fmt.Sprintf("a trigger on table %s has gone", m.name)
		case off(m.row), off(m.truncate):
			result.lost = fmt.Sprintf("a trigger on table %s is disabled", m.name)
		}
		// A new partition inherits the row trigger, but not the other.
		result.behind = result.behind || m.truncate == "" && !m.foreign || m.barred
		result.behind = result.behind || m.owned && (m.row == onOrigin || m.truncate == onOrigin)
	}

	// Short of this, only the partitions that need a trigger are locked, and the writers of the others are left alone.
	whole := outdated || result.lost != ""
	// Replacing a trigger undoes ENABLE ALWAYS, which only a table's owner can do again.
	pinned := slices.ContainsFunc(members, func(m member) bool { return !m.owned && (m.row == always || m.truncate == always) })
	replace := whole && (!pinned || result.lost != "" || root.triggersOnAnother)
	if whole {
		result.install = root.awaitMaintenance()
		if root.triggersOnAnother {
			result.install = append(result.install, s.dropFunction(track.Type))
		}
		result.install = append(result.install,
			fmt.Sprintf("create or replace function %s returns trigger language plpgsql security definer\nset search_path = pg_catalog, pg_temp %s as %s",
				function, t.OutputSettings(track.History || t.Changes), t.Literal(source)),
			"revoke all on function "+function+" from public")
	}
	// Creating a trigger waits for the table's open writers, so none commits a change under an older definition.
	if replace {
		result.install = append(result.install, createRowTrigger(row, root.name, function))
	} else if whole {
		scratch := sqldb.Quote(s.db.Schema) + "." + s.captureName(track.Type) + "_wait()"
		result.install = append(result.install,
			"create function "+scratch+" returns trigger language plpgsql as 'begin return null; end'",
			createRowTrigger(row+"_wait", root.name, scratch),
			"drop function "+scratch+" cascade")
	}
	for _, m := range members {
		if whole && m == root || m.barred {
			result.install = append(result.install, "grant execute on function "+function+" to "+m.owner)
		}
		var statements []string
		created := !m.foreign && (replace || m.truncate == "")
		if created {
			statements = append(statements, fmt.Sprintf("create or replace trigger %s before truncate on %s execute function %s",
				sqldb.Quote(truncate), m.name, function))
		}
		if m.owned && (replace || m.row == onOrigin) {
			statements = append(statements, enableAlways(row, m.name))
		}
		if m.owned && (created || m.truncate == onOrigin) {
			statements = append(statements, enableAlways(truncate, m.name))
		}
		if len(statements) > 0 && !whole {
			result.install = append(result.install, m.awaitMaintenance()...)
		}
		result.install = append(result.install, statements...)
	}
	return result, nil
}

func createRowTrigger(name, on, function string) string {
	return fmt.Sprintf("create or replace trigger %s after insert or update or delete on %s for each row execute function %s",
		sqldb.Quote(name), on, function)
}

func enableAlways(trigger, on string) string {
	return "alter table only " + on + " enable always trigger " + sqldb.Quote(trigger)
}

func (s postgresTracks) ownerStatements(ctx context.Context, entityType string) ([]string, error) {
	const query = `select g.tgname, format('%I.%I', n.nspname, c.relname) from pg_catalog.pg_trigger g
		join pg_catalog.pg_class c on c.oid = g.tgrelid join pg_catalog.pg_namespace n on n.oid = c.relnamespace
		where g.tgfoid = pg_catalog.to_regprocedure($1) and g.tgenabled = 'O' order by 2, 1`
	type trigger struct{ name, on string }
	triggers, err := sqldb.All(ctx, s.db.Pool, func(g *trigger) []any { return []any{&g.name, &g.on} }, query, s.triggerFunction(entityType))
	var statements []string
	for _, g := range triggers {
		statements = append(statements, enableAlways(g.name, g.on))
	}
	return statements, err
}

// awaitMaintenance returns the statements that wait for a vacuum or a concurrent index build, with a lock
// behind which no writer queues. Autovacuum gives way only to a wait longer than deadlock_timeout.
func (m member) awaitMaintenance() []string {
	if !m.lockable {
		return nil
	}
	return []string{"set local lock_timeout = '1500ms'", "lock table " + m.name + " in share update exclusive mode", briefLockWaits}
}
