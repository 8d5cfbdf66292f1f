package store

import (
	"context"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// sqliteTracks captures a table with a few triggers for each kind of write.
type sqliteTracks struct{ *Store }

// lockTracks has nothing to add to the write lock, which the transaction holds.
func (sqliteTracks) lockTracks(context.Context, sqldb.Querier) error { return nil }

func (sqliteTracks) explain(err error) error { return err }

func (sqliteTracks) restoring(context.Context, sqldb.Querier) (bool, error) { return false, nil }

func (sqliteTracks) ownerStatements(context.Context, string) ([]string, error) { return nil, nil }

func (s sqliteTracks) uninstall(t Track) []string {
	var statements []string
	for _, suffix := range sqliteTriggerSuffixes {
		statements = append(statements, "drop trigger if exists "+sqldb.Quote(s.captureName(t.Type)+suffix))
	}
	return statements
}

func (sqliteTracks) capturesSQL() string {
	return `select name, tbl_name, 'drop trigger "' || name || '"' from sqlite_master where type = 'trigger' and instr(name, ?1) = 1 order by 2`
}

func (s sqliteTracks) hasTracksSQL() string {
	return s.db.Q(`select exists (select 1 from sqlite_master where name = 'outfeed.tracks')`)
}

// eraseNotes removes what an upsert, or an insert that was ignored, has noted of the row in its way.
func (s sqliteTracks) eraseNotes(ctx context.Context) error {
	return s.db.Write(ctx, func(tx sqldb.Querier) error {
		_, err := tx.ExecContext(ctx, s.db.Q(`delete from outfeed.collisions`))
		return err
	})
}
