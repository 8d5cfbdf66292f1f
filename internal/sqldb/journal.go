package sqldb

import (
	"context"
	"log/slog"
	"strings"
)

// SQLiteParameters are those to open a SQLite file with. Each driver ignores the spellings of the others:
// GORM's own, which uses cgo, reads no _pragma, and older pure Go ones read nothing else.
const SQLiteParameters = "?_txlock=immediate&_journal_mode=WAL&_synchronous=FULL&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"

// CheckJournal tells the host if its SQLite file is not in WAL mode. The file is the host's, and stays as it is.
func (db DB) CheckJournal(ctx context.Context, log *slog.Logger) {
	if db.Postgres {
		return
	}
	var mode string
	err := db.Pool.QueryRowContext(ctx, `pragma journal_mode`).Scan(&mode)
	if err == nil && !strings.EqualFold(mode, "wal") {
		log.WarnContext(ctx, "SQLite is not in WAL mode, so the feed's reads and your writes block each other",
			"journal_mode", mode, "open_with", SQLiteParameters)
	}
}
