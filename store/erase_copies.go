package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/outfeed/outfeed/internal/erased"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// letterTable is the dead letters of one schema, with the consumers there that read this feed.
type letterTable struct {
	dialect   sqldb.Dialect
	consumers []string
}

// foundTable is a table in some schema of the database.
type foundTable struct {
	schema string
	// writable says that this role may read and update it.
	writable bool
}

// findTables returns the tables of a name that have a column, which tells them from a host's own.
func (s *Store) findTables(ctx context.Context, name, column string) ([]foundTable, error) {
	fields := func(t *foundTable) []any { return []any{&t.schema, &t.writable} }
	return readAll(ctx, s, fields, s.log.findTablesSQL(), name, column)
}

func inSchema(tables []foundTable, schema string) bool {
	return slices.ContainsFunc(tables, func(t foundTable) bool { return t.schema == schema })
}

// findCopies finds the tables beside the feed that can hold its events.
func (e *eraser) findCopies(ctx context.Context, feed int64, feedOf func(cursor string) int64) error {
	if err := e.findRejects(ctx); err != nil {
		return err
	}
	letters, err := e.findTables(ctx, "dead_letters", "failed_at")
	if err != nil {
		return err
	}
	migrated, err := e.findTables(ctx, "migrations", "set_name")
	if err != nil {
		return err
	}
	feeds, err := e.findTables(ctx, "feed", "pruned_head")
	if err != nil {
		return err
	}
	for _, t := range letters {
		dialect, err := sqldb.NewDialect(e.db.Name(), t.schema)
		if err != nil || !inSchema(migrated, t.schema) {
			continue
		}
		if !t.writable {
			e.done.Unreachable = append(e.done.Unreachable, t.schema)
			continue
		}
		// A consumer without a cursor is taken to read this feed, unless it lives in the schema of another.
		assumed := t.schema == e.db.Schema || !inSchema(feeds, t.schema)
		consumers, err := e.consumersWithLetters(ctx, dialect, func(cursor string) bool {
			of := feedOf(cursor)
			return of == feed || of == 0 && assumed
		})
		if err != nil {
			return err
		}
		if len(consumers) > 0 {
			e.letters = append(e.letters, letterTable{dialect, consumers})
		}
	}
	return nil
}

func (e *eraser) consumersWithLetters(ctx context.Context, d sqldb.Dialect, ours func(cursor string) bool) ([]string, error) {
	type checkpoint struct{ consumer, cursor string }
	// A group has its cursors in its shards' rows, whose keys begin with its name and a tab.
	query := d.Q(`select d.consumer, coalesce(
			(select max(s.cursor) from outfeed.checkpoints s where substr(s.consumer, 1, length(d.consumer) + 1) = d.consumer || $1), c.cursor, '')
		from (select distinct consumer from outfeed.dead_letters) d
		left join outfeed.checkpoints c on c.consumer = d.consumer`)
	var names []string
	err := sqldb.WhileBusy(ctx, func() error {
		checkpoints, err := sqldb.All(ctx, e.db.Pool, func(c *checkpoint) []any { return []any{&c.consumer, &c.cursor} }, query, "\t")
		for _, c := range checkpoints {
			if ours(c.cursor) {
				names = append(names, c.consumer)
			}
		}
		return err
	})
	return names, err
}

func (e *eraser) findRejects(ctx context.Context) error {
	all, err := e.findTables(ctx, "source_rejects", "cause")
	if err != nil || !inSchema(all, e.db.Schema) {
		return err
	}
	// The sources' tables are migrated only where a source runs.
	named, err := e.findTables(ctx, "source_rejects", "entity_id")
	if err != nil {
		return err
	}
	e.rejects = inSchema(named, e.db.Schema)
	query := "select count(*) from outfeed.source_rejects"
	if e.rejects {
		query += " where entity_id = ''"
	}
	counts, err := readColumn[int64](ctx, e.Store, query)
	if err != nil {
		return err
	}
	e.done.NamelessRejects = counts[0]
	return nil
}

// typesOfCopies returns the entity types of the dead letters and the rejects.
func (e *eraser) typesOfCopies(ctx context.Context) (types []string, _ error) {
	var queries []string
	for _, t := range e.letters {
		queries = append(queries, t.dialect.Q("select distinct entity_type from outfeed.dead_letters"))
	}
	if e.rejects {
		queries = append(queries, e.db.Q("select distinct entity_type from outfeed.source_rejects where entity_type <> ''"))
	}
	for _, query := range queries {
		err := sqldb.WhileBusy(ctx, func() error {
			found, err := sqldb.Column[string](ctx, e.db.Pool, query)
			types = append(types, found...)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return types, nil
}

// eraseCopies empties the filter's dead letters, which can then still be retried, and deletes its rejects.
// A letter's error goes too, since it often quotes the data.
func (e *eraser) eraseCopies(ctx context.Context, filter Filter) error {
	for _, t := range e.letters {
		args := sqldb.Args{erased.Metadata, "erased"}
		statement := `update outfeed.dead_letters set payload = null, content_type = '', metadata = $1, error = $2
			where (metadata <> $1 or error <> $2) and consumer in ` + sqldb.List(&args, t.consumers)
		statement += filter.where(e.log, &args)
		if err := e.change(ctx, &e.done.DeadLetters, t.dialect.Q(statement), args); err != nil {
			return fmt.Errorf("erasing the dead letters in schema %q: %w", t.dialect.Schema, err)
		}
	}
	if !e.rejects {
		return nil
	}
	var args sqldb.Args
	statement := e.db.Q("delete from outfeed.source_rejects where true" + filter.where(e.log, &args))
	if err := e.change(ctx, &e.done.Rejects, statement, args); err != nil {
		return fmt.Errorf("deleting rejects: %w", err)
	}
	return nil
}

// change commits a statement, and adds the rows that it changed to total.
func (e *eraser) change(ctx context.Context, total *int64, statement string, args sqldb.Args) error {
	var n int64
	err := e.db.Write(ctx, func(tx sqldb.Querier) error {
		result, err := tx.ExecContext(ctx, statement, args...)
		if err != nil {
			return err
		}
		n, err = result.RowsAffected()
		return err
	})
	if err == nil {
		*total += n
	}
	return err
}
