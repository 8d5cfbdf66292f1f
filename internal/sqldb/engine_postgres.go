package sqldb

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
)

type postgresEngine struct{}

func (postgresEngine) qualify(schema, table string) string { return schema + "." + table }

func (postgresEngine) placeholder(n int) string { return "$" + strconv.Itoa(n) }

func (postgresEngine) time(t time.Time) any { return t.Truncate(time.Microsecond) }

func (postgresEngine) millis() string {
	return `(extract(epoch from statement_timestamp()) * 1000)::bigint`
}

// Prefixes of SQLSTATEs, for trouble with the connection, locks, resources or the server's role.
var postgresTrouble = []string{"08", "25006", "25P03", "40", "53", "55P03", "57", "58", "XX"}

func (postgresEngine) refused(err error) bool {
	var answer interface{ SQLState() string }
	return errors.As(err, &answer) &&
		!slices.ContainsFunc(postgresTrouble, func(prefix string) bool { return strings.HasPrefix(answer.SQLState(), prefix) })
}
