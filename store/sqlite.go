package store

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// sqliteRows bounds an insert, because the driver's time to bind grows with the square of the parameters.
const sqliteRows = 16

// sqliteLog gives each event its id as it is inserted: with one writer, that is the order of the commits.
type sqliteLog struct {
	*Store
	// inserts returns the statements for 1 to sqliteRows rows.
	inserts func() []string
	witness *witness
}

func connectSQLite(ctx context.Context, s *Store) (logDialect, error) {
	inserts := sync.OnceValue(func() (statements []string) {
		for n := range sqliteRows {
			statements = append(statements, insertStatement(s.db.Dialect, n+1))
		}
		return statements
	})
	witness, err := loadWitness(ctx, s.db)
	return &sqliteLog{Store: s, inserts: inserts, witness: witness}, err
}

func (s *sqliteLog) beforeMigrating(ctx context.Context) error { return s.mendSQLite(ctx) }

// afterMigrating begins an epoch, since the file may have been replaced by a backup.
func (s *sqliteLog) afterMigrating(ctx context.Context) error {
	s.witness.keep = true
	return s.beginEpoch(ctx, opening)
}

func (s *sqliteLog) insert(exec Exec, events []Event) (int, error) {
	n := fitStatement(events[:min(len(events), sqliteRows)])
	return n, exec(s.inserts()[n-1], rowArgs(events[:n])...)
}

func (*sqliteLog) now(context.Context) (time.Time, error) { return time.Now(), nil }

// lockRemoval has nothing to add to the write lock, which the transaction holds.
func (*sqliteLog) lockRemoval(context.Context, sqldb.Querier) error { return nil }

// findTablesSQL takes the prefix of a table's name for its schema.
func (*sqliteLog) findTablesSQL() string {
	return `select substr(m.name, 1, length(m.name) - length($1) - 1), true
	from sqlite_master m
	where m.type = 'table' and m.name glob '?*_' || $1
		and exists (select 1 from pragma_table_info(m.name) c where c.name = $2)
	order by 1`
}

func (*sqliteLog) indexKey(column string) string { return column }

func (*sqliteLog) alongIndex(key, value string) (condition, column string) {
	return key + " = " + value, ""
}

func (*sqliteLog) merge(selects []string, order string) string {
	return strings.Join(selects, " union all ") + order
}

func (*sqliteLog) millis(column string) string { return column + " / 1000" }

func (*sqliteLog) timeArg(t time.Time) any { return t.UnixMicro() }

func (*sqliteLog) greatest() string { return "max" }
