package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/internal/table"
)

// triggerBody is the function behind both of a table's triggers. The triggers name no column, so they
// hold up no migration, and the function survives any:
//
//   - A session that planned it before a column changed type falls back on statements planned afresh.
//   - If a published column has gone, any change to the row counts.
//   - If the row's id or tenant cannot be told, the function records a gap instead of an event.
//
// The blocks that catch a row's errors write nothing, so they use up no subtransaction ids.
const triggerBody = `
declare
  old_id text; old_tenant text; new_id text; new_tenant text; state text;
  changed boolean := true;
begin
  if tg_op = 'TRUNCATE' then
    begin
      perform {schema}.capture_truncate({type}, tg_relid, {row trigger}, tg_name, {truncated}, {truncated live});
    exception when others then
      insert into {schema}.gaps (entity_type) values ({type}) on conflict do nothing;
    end;
    return null;
  end if;

  begin
    if tg_op <> 'INSERT' then old_id := {old id}; old_tenant := {old tenant}; end if;
    if tg_op <> 'DELETE' then new_id := {new id}; new_tenant := {new tenant}; end if;
    if tg_op = 'UPDATE' and old_id = new_id and old_tenant = new_tenant and not {changed} then
      return null;
    end if;{keep state}
  exception when others then
    begin
      execute {ids query} into old_id, old_tenant, new_id, new_tenant using old, new, tg_op;
    exception when others then
      insert into {schema}.gaps (entity_type) values ({type}) on conflict do nothing;
      return null;
    end;
    begin
      execute {state query} into changed, state using old, new;
    exception when others then
      changed := old::text is distinct from new::text;
    end;
  end;
  perform {schema}.capture({type}, old_id, old_tenant, new_id, new_tenant, changed, {history}, state);
  return null;
end
`

func (s *Store) triggerFunction(entityType string) string {
	return sqldb.Quote(s.db.Schema) + "." + s.captureName(entityType) + "()"
}

// triggerNames start with "!" because triggers fire in the order of their names. If one of the host's
// came first and changed the row again, the events would be in the wrong order.
func (s *Store) triggerNames(entityType string) (row, truncate string) {
	row = "!" + s.captureName(entityType)
	return row, row + "_truncate"
}

func (s *Store) triggerSource(track Track) string {
	t := track.Table
	state, keepState := "null::text", ""
	if track.History {
		state = t.State("new")
		keepState = "\n    if new_id is not null then state := " + state + "; end if;"
	}
	const rows = " from (select ($1).*) old, (select ($2).*) new"
	rowTrigger, _ := s.triggerNames(track.Type)
	return strings.NewReplacer(
		"{schema}", sqldb.Quote(s.db.Schema), "{type}", t.Literal(track.Type), "{row trigger}", t.Literal(rowTrigger),
		"{truncated}", t.Literal(t.ID("t")+", "+t.TenantID("t")), "{truncated live}", t.Literal(t.Live("t")),
		"{old id}", t.LiveID("old"), "{old tenant}", t.TenantID("old"),
		"{new id}", t.LiveID("new"), "{new tenant}", t.TenantID("new"),
		"{changed}", t.Changed(), "{keep state}", keepState, "{history}", fmt.Sprint(track.History),
		"{ids query}", t.Literal(fmt.Sprintf("select case when $3 <> 'INSERT' then %s end, %s, case when $3 <> 'DELETE' then %s end, %s",
			t.LiveID("old"), t.TenantID("old"), t.LiveID("new"), t.TenantID("new"))+rows),
		"{state query}", t.Literal("select "+t.Changed()+", "+state+rows),
	).Replace(triggerBody)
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
  coalesce(pg_catalog.has_table_privilege(c.oid, 'update, delete, truncate'), false),
  coalesce((select tgenabled from ours where tgrelid = c.oid and tgname = $5), ''),
  coalesce((select tgenabled from ours where tgrelid = c.oid and tgname = $6), ''),
  case when depth = 0 then coalesce((select prosrc from routine), '') else '' end,
  exists (select from ours where tgname = $5 and tgrelid not in (select oid from tree))
from tree join pg_catalog.pg_class c on c.oid = tree.oid join pg_catalog.pg_namespace n on n.oid = c.relnamespace
order by depth, 1`

// member is a tracked table or one of its partitions. A trigger's state is empty if it is missing.
type member struct {
	name, owner       string
	foreign           bool
	barred            bool // its owner may not run the function, and so cannot add partitions
	lockable          bool // this role may use LOCK TABLE
	row, truncate     string
	source            string
	triggersOnAnother bool
}

func (s *Store) inspectPostgres(ctx context.Context, q sqldb.Querier, track Track, force bool) (inspection, error) {
	t := track.Table
	row, truncate := s.triggerNames(track.Type)
	fields := func(m *member) []any {
		return []any{&m.name, &m.foreign, &m.owner, &m.barred, &m.lockable, &m.row, &m.truncate, &m.source, &m.triggersOnAnother}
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
	}

	// Short of this, only new partitions are locked, and the writers of the others are left alone.
	whole := outdated || result.lost != ""
	if whole {
		result.install = root.awaitMaintenance()
		if root.triggersOnAnother {
			result.install = append(result.install, s.dropTriggers(track.Type)...)
		}
		result.install = append(result.install,
			fmt.Sprintf("create or replace function %s returns trigger language plpgsql security definer\nset search_path = pg_catalog, pg_temp %s as %s",
				function, table.OutputSettings, t.Literal(source)),
			"revoke all on function "+function+" from public",
			// This waits for the table's open writers, so none commits a change under an older definition.
			fmt.Sprintf("create or replace trigger %s after insert or update or delete on %s for each row execute function %s",
				sqldb.Quote(row), root.name, function))
	}
	for _, m := range members {
		if whole && m == root || m.barred {
			result.install = append(result.install, "grant execute on function "+function+" to "+m.owner)
		}
		if !m.foreign && (whole || m.truncate == "") {
			if !whole {
				result.install = append(result.install, m.awaitMaintenance()...)
			}
			result.install = append(result.install, fmt.Sprintf("create or replace trigger %s before truncate on %s execute function %s",
				sqldb.Quote(truncate), m.name, function))
		}
		// Replacing a trigger undoes the host's ENABLE ALWAYS, after which replicated writes would go unrecorded.
		for _, trigger := range [][2]string{{row, m.row}, {truncate, m.truncate}} {
			if whole && trigger[1] == "A" {
				result.install = append(result.install, "alter table only "+m.name+" enable always trigger "+sqldb.Quote(trigger[0]))
			}
		}
	}
	return result, nil
}

// awaitMaintenance returns the statements that wait for a vacuum or a concurrent index build, with a lock
// behind which no writer queues. Autovacuum gives way only to a wait longer than deadlock_timeout.
func (m member) awaitMaintenance() []string {
	if !m.lockable {
		return nil
	}
	return []string{"set local lock_timeout = '1500ms'", "lock table " + m.name + " in share update exclusive mode", briefLockWaits}
}
