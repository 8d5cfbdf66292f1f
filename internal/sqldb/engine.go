package sqldb

import "time"

// engine is what models and errors need to know of one database.
type engine interface {
	// qualify names one of Outfeed's tables in a schema, without quotes.
	qualify(schema, table string) string
	// placeholder stands for the nth argument. They come in order.
	placeholder(n int) string
	// time is the argument for a column of type Time.
	time(t time.Time) any
	millis() string
	refused(err error) bool
}

// engines is keyed by GORM's name for the database.
var engines = map[string]engine{"postgres": postgresEngine{}, "sqlite": sqliteEngine{}}

// Millis is the SQL for the database's time in Unix milliseconds. It stands still during a statement.
func (d Dialect) Millis() string { return engines[d.Name()].millis() }

// Refused says that the database turned down what it was sent, and was not merely away, busy or full.
func (d Dialect) Refused(err error) bool { return engines[d.Name()].refused(err) }
