package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// Pattern tracks each table that it matches as a type of the table's name. Its JSON form is stored.
type Pattern struct {
	// Tables is a name in which "*" stands for any text: "public.*", "billing.invoice_*", "*.*". Without a
	// schema it means the first on the search path. Required.
	Tables string `json:"tables"`
	// Exclude names tables ("sessions", "audit_*") and columns ("users.notes", "*.ssn") that stay private.
	// Either may have its schema in front. Columns that are named like secrets stay private anyway.
	Exclude []string `json:"exclude,omitempty"`
	// Tenant and SoftDelete are as in a Table, for the tables that have such a column.
	Tenant     string `json:"tenant,omitempty"`
	SoftDelete string `json:"soft_delete,omitempty"`
	// Changes, History and NoBackfill are as in a Table.
	Changes    bool `json:"changes,omitempty"`
	History    bool `json:"history,omitempty"`
	NoBackfill bool `json:"no_backfill,omitempty"`
}

// PatternWarning is something that a pattern does not do, although it seems to ask for it.
type PatternWarning struct {
	Pattern string `json:"pattern"`
	// Table is empty if the warning is about the pattern itself.
	Table   string `json:"table,omitempty"`
	Message string `json:"message"`
}

// Patterns is a feed's patterns, as they are stored.
type Patterns struct {
	askedPatterns
	// Warnings are those of the last look at the tables.
	Warnings []PatternWarning
	revision int64
}

type askedPatterns struct {
	List []Pattern `json:"list"`
	// Schemas has the table.PatternSchema of each.
	Schemas []string `json:"schemas"`
	// Untracked holds the tables that were untracked since the patterns were set.
	Untracked []table.Name `json:"untracked,omitempty"`
	// Requests holds the lists that have been asked for, oldest first. The empty one has no place in it.
	Requests []Request `json:"requests"`
}

// PatternRequest returns the digest of a list of patterns.
func PatternRequest(list []Pattern) Request {
	if len(list) == 0 {
		return ""
	}
	return Request(digest(toJSON(list)))
}

// Request returns the digest of the patterns that hold.
func (p Patterns) Request() Request { return PatternRequest(p.List) }

// Follows reports whether r was first asked for after the patterns that hold.
func (p Patterns) Follows(r Request) bool {
	return slices.Index(p.Requests, r) > slices.Index(p.Requests, p.Request())
}

// precedes takes the empty list for the oldest.
func (p Patterns) precedes(r Request) bool {
	i := slices.Index(p.Requests, r)
	return (i >= 0 || r == "") && i < slices.Index(p.Requests, p.Request())
}

// Patterns reads the stored patterns.
func (s *Store) Patterns(ctx context.Context) (p Patterns, err error) {
	err = sqldb.WhileBusy(ctx, func() error {
		p, err = s.readPatterns(ctx, s.db.Pool)
		return err
	})
	return p, err
}

func (s *Store) readPatterns(ctx context.Context, q sqldb.Querier) (p Patterns, err error) {
	var asked, warnings []byte
	err = q.QueryRowContext(ctx, s.db.Q(`select revision, asked, warnings from outfeed.patterns`)).Scan(&p.revision, &asked, &warnings)
	if errors.Is(err, sql.ErrNoRows) {
		return p, nil
	}
	if err == nil {
		err = errors.Join(json.Unmarshal(asked, &p.askedPatterns), json.Unmarshal(warnings, &p.Warnings))
	}
	if err != nil {
		return p, fmt.Errorf("reading the patterns: %w", err)
	}
	return p, nil
}

// SetPatterns replaces the stored patterns, which FollowPatterns then applies. It reports that newer ones
// are held instead, if they are among the requests of the other running processes. It can return ErrBusy.
func (s *Store) SetPatterns(ctx context.Context, list []Pattern, others []Request) (held bool, err error) {
	request := PatternRequest(list)
	err = s.changePatterns(ctx, func(q sqldb.Querier, stored Patterns) (askedPatterns, error) {
		held = stored.precedes(request) && slices.Contains(others, stored.Request())
		if held {
			return stored.askedPatterns, nil
		}
		asked := askedPatterns{Requests: stored.Requests}
		if request != "" && !slices.Contains(asked.Requests, request) {
			asked.Requests = append(asked.Requests[max(0, len(asked.Requests)-mostRequests):], request)
		}
		schemas, err := s.patternSchemas(ctx, q, list)
		asked.List = append(asked.List, list...)
		asked.Schemas = schemas
		return asked, err
	})
	return held, err
}

func (s *Store) patternSchemas(ctx context.Context, q sqldb.Querier, list []Pattern) (schemas []string, _ error) {
	for _, p := range list {
		schema, err := table.PatternSchema(ctx, q, s.db.Dialect, p.Tables)
		if err != nil {
			return nil, err
		}
		schemas = append(schemas, schema)
	}
	return schemas, nil
}

// RemovePattern takes one of the stored patterns away, and leaves its types tracked. It can return ErrBusy.
func (s *Store) RemovePattern(ctx context.Context, tables string) error {
	return s.changePatterns(ctx, func(_ sqldb.Querier, stored Patterns) (askedPatterns, error) {
		i := slices.IndexFunc(stored.List, func(p Pattern) bool { return p.Tables == tables })
		if i < 0 {
			return stored.askedPatterns, nil
		}
		asked := askedPatterns{Untracked: stored.Untracked}
		asked.List = slices.Concat(stored.List[:i], stored.List[i+1:])
		asked.Schemas = slices.Concat(stored.Schemas[:i], stored.Schemas[i+1:])
		// With no earlier request left, no running process takes its own for a newer one.
		if len(asked.List) > 0 {
			asked.Requests = []Request{PatternRequest(asked.List)}
		}
		return asked, nil
	})
}

// changePatterns takes no lock and writes nothing unless change has something to change.
func (s *Store) changePatterns(ctx context.Context, change func(sqldb.Querier, Patterns) (askedPatterns, error)) error {
	var asked askedPatterns
	return s.changeIfNeeded(ctx, func(q sqldb.Querier) (bool, error) {
		stored, err := s.readPatterns(ctx, q)
		if err != nil {
			return false, err
		}
		asked, err = change(q, stored)
		return toJSON(asked) != toJSON(stored.askedPatterns), err
	}, func(tx sqldb.Querier) error { return s.savePatterns(ctx, tx, asked) })
}

// changeIfNeeded calls look without a lock. If that finds work, it calls it again under the lock, and then write.
func (s *Store) changeIfNeeded(ctx context.Context, look func(sqldb.Querier) (bool, error), write func(sqldb.Querier) error) error {
	var needed bool
	err := s.db.Snapshot(ctx, func(tx sqldb.Querier) (err error) {
		needed, err = look(tx)
		return err
	})
	if err != nil || !needed {
		return err
	}
	return s.changeTracks(ctx, func(tx sqldb.Querier) error {
		needed, err := look(tx)
		if err != nil || !needed {
			return err
		}
		return write(tx)
	})
}

func (s *Store) savePatterns(ctx context.Context, tx sqldb.Querier, asked askedPatterns) error {
	const save = `insert into outfeed.patterns (id, revision, asked, tables, warnings) values (1, 1, $1, '[]', '[]')
		on conflict (id) do update set asked = excluded.asked, revision = outfeed.patterns.revision + 1`
	_, err := tx.ExecContext(ctx, s.db.Q(save), toJSON(asked))
	return err
}

// keepUntracked stops the patterns from taking up a table whose type is being untracked.
func (s *Store) keepUntracked(ctx context.Context, tx sqldb.Querier, t Track) error {
	stored, err := s.readPatterns(ctx, tx)
	if err != nil || len(stored.List) == 0 {
		return err
	}
	stored.Untracked = append(stored.Untracked, t.Table.Asked(), t.Table.Current())
	return s.savePatterns(ctx, tx, stored.askedPatterns)
}

// PatternStamp returns text that stays the same while FollowPatterns has nothing to do. It takes two
// queries of one row each, and one if there are no patterns.
func (s *Store) PatternStamp(ctx context.Context) (stamp string, err error) {
	const query = `select p.revision || ' ' || f.tracks, p.asked from outfeed.patterns p, outfeed.feed f`
	err = sqldb.WhileBusy(ctx, func() error {
		var text []byte
		var asked askedPatterns
		err := s.db.Pool.QueryRowContext(ctx, s.db.Q(query)).Scan(&stamp, &text)
		if err == nil {
			err = json.Unmarshal(text, &asked)
		}
		if err != nil || len(asked.List) == 0 {
			return err
		}
		tables, err := table.Stamp(ctx, s.db.Pool, s.db.Dialect)
		stamp += " " + tables
		return err
	})
	if errors.Is(err, sql.ErrNoRows) {
		return "", nil
	}
	return stamp, err
}
