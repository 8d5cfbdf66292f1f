package table

import (
	"slices"
	"strings"
)

// FiresBefore reports whether a SQLite trigger on a table, given as sqlite_master stores it, fires before
// the write. That is the default.
func FiresBefore(sql string) bool {
	words := slices.DeleteFunc(sqliteToken.FindAllString(sql, -1), func(token string) bool {
		return strings.TrimSpace(token) == "" || isComment(token)
	})
	const timing = 3 // after CREATE TRIGGER and the name
	return len(words) > timing && !strings.EqualFold(words[timing], "after")
}

func isComment(token string) bool {
	return strings.HasPrefix(token, "--") || strings.HasPrefix(token, "/*")
}
