package sqltarget

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
)

var errEndsTransaction = errors.New("the sidecar's SQL would end the transaction that holds the checkpoint")

type sqlite struct{}

func (sqlite) run(ctx context.Context, tx sqldb.Querier, statements []string) (int, error) {
	for i, statement := range statements {
		if endsTransaction(statement) {
			return i, errEndsTransaction
		}
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return i, err
		}
	}
	return -1, nil
}

var sqliteToken = regexp.MustCompile(`(?s)--[^\n]*|/\*.*?(?:\*/|$)|'[^']*'|"[^"]*"|` + "`[^`]*`" + `|\[[^\]]*\]|;|[\w$\pL]+`)

// endsTransaction reports whether sql has a COMMIT, END or ROLLBACK statement, which SQLite would obey.
// It refuses a BEGIN by itself.
func endsTransaction(sql string) bool {
	lower := strings.ToLower(sql)
	if !strings.Contains(lower, "commit") && !strings.Contains(lower, "rollback") && !strings.Contains(lower, "end") {
		return false
	}
	var words []string
	inTrigger := false
	for _, token := range append(sqliteToken.FindAllString(lower, -1), ";") {
		if token != ";" {
			if !strings.HasPrefix(token, "--") && !strings.HasPrefix(token, "/*") {
				words = append(words, token)
			}
			continue
		}
		switch {
		case len(words) == 0:
		case words[0] == "create" && slices.Contains(words[:min(3, len(words))], "trigger"):
			inTrigger = words[1] != "table"
		case words[0] == "end" && inTrigger:
			inTrigger = false
		case words[0] == "end", words[0] == "commit", words[0] == "rollback" && !slices.Contains(words, "to"):
			return true
		}
		words = words[:0]
	}
	return false
}
