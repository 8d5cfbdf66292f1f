package sqldb

// Millis is the SQL for the database's time in Unix milliseconds. It stands still during a statement.
func (d Dialect) Millis() string {
	return d.Pick(
		`(extract(epoch from statement_timestamp()) * 1000)::bigint`,
		`cast((julianday('now') - 2440587.5) * 86400000 as integer)`)
}
