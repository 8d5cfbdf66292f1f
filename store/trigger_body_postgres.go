package store

import (
	"fmt"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// triggerBody is the function behind both of a table's triggers. The triggers name no column, so they
// hold up no migration, and the function survives any:
//
//   - A session that planned it before a column changed type falls back on statements planned afresh.
//   - If a published column has gone, any change to the row counts.
//   - If the row's id or tenant cannot be told, the function records a gap instead of an event.
//   - A row whose values make the predicate raise an error does not meet it.
//
// The blocks that catch a row's errors write nothing, so they use up no subtransaction ids.
const triggerBody = `
declare
  old_id text; old_tenant text; new_id text; new_tenant text; state text;
  now_id text; now_tenant text; now_state text; notes text;
  same boolean;{declare changes}
begin
  if current_setting('session_replication_role') = 'replica' then
    if {schema}.applies_own_events() then return null; end if;
  end if;{note partition}
  if tg_op = 'TRUNCATE' then
    begin
      perform {schema}.capture_truncate({type}, tg_relid, {row trigger}, tg_name, {truncated}, {truncated live});
    exception when others then
      {gap}
    end;
    return null;
  end if;
{note replaced}
  begin
    if tg_op <> 'INSERT' then old_id := {old id}; old_tenant := {old tenant}; end if;
    if tg_op <> 'DELETE' then new_id := {new id}; new_tenant := {new tenant}; end if;
    same := (old_id = new_id and old_tenant = new_tenant) is true;
    if same and not {changed} then return null; end if;{keep state}{keep changes}
  exception when others then
    declare
      changed boolean;
      old_meets boolean := tg_op <> 'INSERT';
      new_meets boolean := tg_op <> 'DELETE';
    begin
      begin{try predicate}
        execute {ids query} into old_id, old_tenant, new_id, new_tenant using old, new, old_meets, new_meets;
      exception when others then
        {gap}
        return null;
      end;
      begin
        execute {state query} into changed, state using old, new;
      exception when others then
        changed := tg_op <> 'UPDATE' or not record_image_eq(old, new);
      end;
      same := (old_id = new_id and old_tenant = new_tenant) is true;
      if same and not changed then return null; end if;{try changes}
    end;
  end;

  if old_id is not null and not same then
    insert into {schema}.pending (entity_type, entity_id, event_type, tenant_id{metadata})
    values ({type}, left(old_id, 65535), 'deleted', old_tenant{metadata of deleted});
  end if;
  if new_id is not null then{announce}
  end if;
  if not same then{follow created}
  end if;
  return null;
end
`

const (
	announceThin = `
    insert into {schema}.pending (entity_type, entity_id, event_type, tenant_id{metadata})
    values ({type}, left(new_id, 65535), case when same then 'updated' else 'created' end, new_tenant{metadata of thin});`

	announceWithState = `
    insert into {schema}.pending (entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
    values ({type}, left(new_id, 65535), case when same then 'updated' else 'created' end, new_tenant,
      case when octet_length(state) <= 2097152 then 'application/json' end,
      case when octet_length(state) <= 2097152 then convert_to(state, 'UTF8') end,
      case{metadata with state} when state is null then '{"payload_omitted":"unreadable"}'
           when octet_length(state) > 2097152 then '{"payload_omitted":"too_large"}' end);`
)

// tryPredicate catches the classes of errors that reads take for one row's.
const tryPredicate = `
        begin
          if ROW_meets then execute {meets query} into ROW_meets using ROW; end if;
        exception when data_exception or program_limit_exceeded or feature_not_supported or external_routine_exception
            or integrity_constraint_violation or plpgsql_error or internal_error then
          ROW_meets := false;
        end;`

// If the columns cannot be compared, all count as changed, so that no filter misses the event.
const (
	keepChanges = `
    if same then
      entries := {changed entries};
      previous := {changed values};
    elsif old_id is not null then
      previous := {old state};
    end if;`
	tryChanges = `
      entries := {all entries};
      previous := null;
      begin
        execute {entries query} into entries using old, new;
        execute {previous query} into previous using old, new, same;
      exception when others then
        null;
      end;`
	metadataOfUpdated = "when same then {schema}.change_metadata(entries, previous, {history}, state)"
)

// changeParts holds what a type with changes adds to its function.
var changeParts = map[string]string{
	"{declare changes}":     "\n  entries text; previous text;",
	"{keep changes}":        keepChanges,
	"{try changes}":         tryChanges,
	"{metadata}":            ", metadata",
	"{metadata of deleted}": ", {schema}.change_metadata('', previous, false, null)",
	"{metadata of thin}":    ", case " + metadataOfUpdated + " end",
	"{metadata with state}": " " + metadataOfUpdated,
}

// Row triggers fire when their statement ends. A write that is nested in the statement, as one from the
// host's own trigger, is therefore captured before the statement's earlier change to the same row. So a
// write that may be nested leaves a note in a setting of the transaction. A change that finds its row
// noted reads the row, and adds the events that lead to it. Notes that are full match every row.
const (
	// With history, the last payload must be the row. A note is the place of a replaced version.
	noteReplaced = `
  if age(old.xmin) <= 0 then
    notes := set_config({replaced}, left(concat(current_setting({replaced}, true), old.ctid), 1000), true);
  end if;
`
	followReplaced = `
    if new.xmax <> '0' then
      notes := current_setting({replaced}, true);
      if octet_length(notes) = 1000 or strpos(notes, new.ctid::text) > 0 then{read new}
        perform {schema}.capture({type}, new_id, new_tenant, now_id, now_tenant, now_state is distinct from state, true, now_state);
      end if;
    end if;`

	// A live entity must not end in a tombstone, which retention would drop. A note is a hash of a
	// created entity and the client's statement. A write from a trigger or a function has a line for
	// that in its call stack.
	followCreated = `
    if {removed} then
      notes := current_setting({created}, true);
      if octet_length(notes) = 1000 or strpos(notes, {old note}) > 0 then{read old}
        if {now entity} = {old entity} then
          perform {schema}.capture({type}, null, null, now_id, now_tenant, true, {history}, now_state);
        end if;
      end if;
    end if;
    if new_id is not null then
      get diagnostics notes = pg_context;
      if strpos(notes, chr(10)) > 0 then
        notes := set_config({created}, left(concat(current_setting({created}, true), {new note}), 1000), true);
      end if;
    end if;`

	// readAgain finds only what this transaction wrote: an old snapshot may see another row with the key.
	readAgain = `
        begin
          perform {schema}.prepare_read({table name}, tg_relid, {operators});
          select {row} into now_id, now_tenant, now_state from {table} t where {has key of ROW} and age(t.xmin) <= 0;
        exception when others then
          {gap}
          return null;
        end;`
)

const recordGap = `insert into {schema}.gaps (entity_type) values ({type}) on conflict do nothing;`

// triggerTemplate puts together the parts that a type needs. It holds no name of the host's yet.
func triggerTemplate(track Track) string {
	parts := []string{
		"{follow created}", followCreated,
		"{read old}", strings.ReplaceAll(readAgain, "ROW", "old"),
		"{read new}", strings.ReplaceAll(readAgain, "ROW", "new"),
		"{gap}", recordGap,
	}
	for name, text := range changeParts {
		if !track.Table.Changes {
			text = ""
		}
		parts = append(parts, name, text)
	}
	var try string
	if track.Table.Where.Text != "" {
		try = strings.ReplaceAll(tryPredicate, "ROW", "old") + strings.ReplaceAll(tryPredicate, "ROW", "new")
	}
	parts = append(parts, "{try predicate}", try)
	entity := "ROW_tenant || '/' || ROW_id"
	if track.History {
		entity = "ROW_id"
		parts = append(parts,
			"{note replaced}", noteReplaced,
			"{keep state}", "\n    if new_id is not null then state := {state}; end if;",
			"{announce}", announceWithState+followReplaced,
			"{removed}", "old_id is not null and old_id is distinct from new_id")
	} else {
		parts = append(parts, "{note replaced}", "", "{keep state}", "", "{announce}", announceThin, "{removed}", "old_id is not null")
	}
	for _, row := range []string{"old", "new", "now"} {
		name := strings.ReplaceAll(entity, "ROW", row)
		parts = append(parts,
			"{"+row+" entity}", name,
			"{"+row+" note}", "concat('(', hashtext("+name+") # timestamp_hash(statement_timestamp() at time zone 'UTC'), ')')")
	}
	// The parts nest three deep.
	r := strings.NewReplacer(parts...)
	return r.Replace(r.Replace(r.Replace(triggerBody)))
}

func (s postgresTracks) triggerSource(track Track) string {
	t := new(*track.Table)
	t.Judged = track.shape
	state := func(row string) string {
		if !track.History {
			return "null::text"
		}
		return t.UnlessExposed(t.State(row))
	}
	changedValues, oldState := t.UnlessExposed(t.ChangedValues()), t.UnlessExposed(t.State("old"))
	const rows = " from (select ($1).*) old, (select ($2).*) new"
	unfiltered := *t
	unfiltered.Where = table.Predicate{}
	ids := fmt.Sprintf("select case when $3 then %s end, %s, case when $4 then %s end, %s",
		unfiltered.LiveID("old"), t.TenantID("old"), unfiltered.LiveID("new"), t.TenantID("new"))
	truncated := t.ID("t") + ", " + t.TenantID("t")
	if t.Changes {
		truncated += ", " + sqldb.Quote(s.db.Schema) + ".change_metadata('', " + t.UnlessExposed(t.State("t")) + ", false, null)"
	}
	rowTrigger, _ := s.triggerNames(track.Type)
	setting := "outfeed." + s.captureName(track.Type)
	return strings.NewReplacer(
		"{schema}", sqldb.Quote(s.db.Schema),
		"{type}", t.Literal(track.Type),
		"{history}", fmt.Sprint(track.History),
		"{note partition}", s.notePartition(track),
		"{row trigger}", t.Literal(rowTrigger),
		"{truncated}", t.Literal(truncated),
		"{truncated live}", t.Literal(t.Live("t")),
		"{old id}", t.LiveID("old"),
		"{old tenant}", t.TenantID("old"),
		"{new id}", t.LiveID("new"),
		"{new tenant}", t.TenantID("new"),
		"{changed}", t.Changed(),
		"{state}", state("new"),
		"{ids query}", t.Literal(ids+rows),
		"{state query}", t.Literal("select "+t.Changed()+", "+state("new")+rows),
		"{meets query}", t.Literal("select "+t.Meets("t")+" from (select ($1).*) t"),
		"{changed entries}", t.ChangedEntries(false),
		"{all entries}", t.ChangedEntries(true),
		"{changed values}", changedValues,
		"{old state}", oldState,
		"{entries query}", t.Literal("select "+t.ChangedEntries(false)+rows),
		"{previous query}", t.Literal("select case when $3 then "+changedValues+" else "+oldState+" end"+rows),
		"{replaced}", t.Literal(setting+"_replaced"),
		"{created}", t.Literal(setting+"_created"),
		"{table}", t.Quoted(),
		"{table name}", t.Literal(t.Quoted()),
		"{operators}", t.Literal(t.Operators),
		"{row}", t.LiveID("t")+", "+t.TenantID("t")+", "+state("t"),
		"{has key of old}", t.SameKey("t", "old"),
		"{has key of new}", t.SameKey("t", "new"),
	).Replace(triggerTemplate(track))
}
