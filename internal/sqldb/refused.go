package sqldb

import (
	"errors"
	"slices"
	"strings"
)

var (
	// Prefixes of SQLSTATEs, for trouble with the connection, locks, resources or the server's role.
	postgresTrouble = []string{"08", "25006", "25P03", "40", "53", "55P03", "57", "58", "XX"}
	// The messages are SQLite's own, and the one thing that its Go drivers have in common.
	sqliteTrouble = []string{
		"database is locked", "table is locked", "out of memory", "readonly database", "interrupted", "disk I/O error",
		"disk is full", "disk image is malformed", "unable to open database",
	}
)

// Refused says that the database turned down what it was sent, and was not merely away, busy or full.
func (d Dialect) Refused(err error) bool {
	if !d.Postgres {
		return err != nil && !slices.ContainsFunc(sqliteTrouble, func(message string) bool { return strings.Contains(err.Error(), message) })
	}
	var answer interface{ SQLState() string }
	return errors.As(err, &answer) &&
		!slices.ContainsFunc(postgresTrouble, func(prefix string) bool { return strings.HasPrefix(answer.SQLState(), prefix) })
}
