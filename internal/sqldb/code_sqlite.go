package sqldb

// Some of SQLite's primary result codes.
const (
	SQLiteTooBig     = 18
	SQLiteConstraint = 19
	SQLiteMismatch   = 20
)

// SQLiteCode returns the primary result code in an error from SQLite, or 0.
func SQLiteCode(err error) int { return int(sqliteCode(err)) }
