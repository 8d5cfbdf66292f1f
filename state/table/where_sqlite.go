package table

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// A SQLite trigger cannot catch an error, and runs in whichever program writes to the file. So a condition
// is read token by token, and may use only what is built in, is immutable, and raises no error.

var (
	whereToken = regexp.MustCompile(`(?s)\s+|--[^\n]*|/\*.*?\*/|[xX]'[^']*'|(?:'[^']*')+|(?:"[^"]*")+|(?:` + "`[^`]*`" + `)+|\[[^\]]*\]` +
		`|0[xX]\w+|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[\w\x{80}-\x{10FFFF}][\w$\x{80}-\x{10FFFF}]*|->>?|<[=>]|[>!=]=|\|\||<<|>>|.`)
	constantToken = regexp.MustCompile(`(?s)^([xX]?'.*'|\.?\d.*)$`)
	numericString = regexp.MustCompile(`^'\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*'$`)
	jsonPath      = regexp.MustCompile(`^('\$(\.\w+|\."[^"\\']+"|\[\d{1,9}\])*'|'\w+'|\d{1,9})$`)

	comparisons   = strings.Fields("= == != <> < <= > >= is not in between")
	whereSyntax   = strings.Fields("( ) , + - * / % & | ~ << >> || and or null isnull notnull true false case when then else end cast")
	safeFunctions = strings.Fields("char coalesce hex ifnull iif instr json_valid length lower ltrim max min nullif round rtrim sign " +
		"substr substring trim typeof unicode upper")
	jsonFunctions = strings.Fields("json_array_length json_extract json_type")
	clockWords    = strings.Fields("current_date current_time current_timestamp date datetime julianday random randomblob strftime time unixepoch")
	// wordsAfter holds what may follow a keyword.
	wordsAfter = map[string][]string{"as": {"blob", "int", "integer", "numeric", "real", "text"}, "collate": {"binary", "nocase", "rtrim"}}
)

// maxPatternBytes is far below the size at which LIKE raises an error.
const maxPatternBytes = 1000

// whereParser turns tokens into a predicate. Its errors complete a sentence about the condition.
type whereParser struct {
	table   string
	columns []Column
	tokens  []string
	depth   int

	predicate Predicate
	// documents are the columns that are read as JSON.
	documents []Column
	// numeric says that constants are being compared with a column that converts them to numbers.
	numeric, between bool
}

func (d sqlite) compile(ctx context.Context, q sqldb.Querier, c *catalog, text string, columns []Column) (Predicate, error) {
	w := whereParser{table: c.Name, columns: columns, predicate: Predicate{Text: text}}
	for _, token := range whereToken.FindAllString(text, -1) {
		if strings.TrimSpace(token) != "" && !isComment(token) {
			w.tokens = append(w.tokens, token)
		}
	}
	if err := w.parse(); err != nil {
		return Predicate{}, c.refuseWhere(text, "%v", err)
	}
	var count int
	probe := "select count(*) from (select 1 from " + c.Quoted() + " t where " + d.meets(w.predicate, "t") + " limit 0)"
	err := q.QueryRowContext(ctx, probe).Scan(&count)
	if ctx.Err() == nil && c.Dialect.Refused(err) {
		return Predicate{}, c.refuseWhere(text, "does not parse as one expression: %v", err)
	}
	return w.predicate, err
}

func (sqlite) runs(context.Context, sqldb.Querier, *catalog, Predicate) (bool, error) {
	return true, nil
}

// parse puts the checks of the documents in front of the condition, since malformed JSON raises an error.
func (w *whereParser) parse() error {
	for len(w.tokens) > 0 {
		if err := w.next(); err != nil {
			return err
		}
	}
	if w.depth != 0 || len(w.predicate.SQL) == 0 {
		return errors.New("does not parse as one expression")
	}
	condition := w.predicate.SQL
	w.predicate.SQL = nil
	w.predicate.add("case", Column{})
	for _, c := range w.documents {
		w.predicate.add(" when typeof(", c)
		w.predicate.add(") = 'blob' or not json_valid(coalesce(", c)
		w.predicate.add(", 0)) then 0", Column{})
	}
	w.predicate.add(" when (", Column{})
	w.predicate.SQL = append(w.predicate.SQL, condition...)
	w.predicate.add(") then 1 else 0 end", Column{})
	return nil
}

// peek returns a coming token in lower case, or "".
func (w *whereParser) peek(i int) string {
	if i >= len(w.tokens) {
		return ""
	}
	return strings.ToLower(w.tokens[i])
}

// pass copies n tokens.
func (w *whereParser) pass(n int) {
	w.predicate.add(" "+strings.Join(w.tokens[:n], " "), Column{})
	w.tokens = w.tokens[n:]
}

// column returns the column that the tokens from i on name, and how many those are, or 0.
func (w *whereParser) column(i int) (Column, int) {
	n := 1
	if w.peek(i+1) == "." && spells(w.peek(i), w.table) {
		n = 3
	}
	found := slices.IndexFunc(w.columns, func(c Column) bool { return spells(w.peek(i+n-1), c.Published()) })
	if found < 0 || w.peek(i+n) == "(" || w.peek(i+n) == "." {
		return Column{}, 0
	}
	return w.columns[found], n
}

func (w *whereParser) next() error {
	word := w.peek(0)
	if constantToken.MatchString(word) {
		w.constant()
		return nil
	}
	w.numeric = w.numeric && (slices.Contains(comparisons, word) || word == "(" || word == "," || word == "and" && w.between)
	w.between = word == "between"
	column, length := w.column(0)
	switch {
	case word == "select", word == "exists", word == "with", word == "in" && w.peek(1) != "(", w.peek(1) == "." && !spells(word, w.table):
		return errors.New("must read only its own row, and no other table")
	case slices.Contains(comparisons, word), slices.Contains(whereSyntax, word):
		return w.syntax(word)
	case wordsAfter[word] != nil:
		if !slices.Contains(wordsAfter[word], w.peek(1)) {
			return fmt.Errorf("is refused: %q must be followed by one of %q", word, wordsAfter[word])
		}
		w.pass(2)
	case word == "like", word == "glob", word == "escape":
		return w.pattern(word)
	case length > 0:
		return w.operand(column, length)
	case slices.Contains(clockWords, word):
		return fmt.Errorf("is not immutable: %q could change its result without an event", word)
	case w.peek(1) == "(" && slices.Contains(jsonFunctions, word):
		return w.jsonCall()
	case w.peek(1) == "(" && slices.Contains(safeFunctions, word):
		w.pass(1)
	case w.peek(1) == "(":
		return fmt.Errorf("is refused: on SQLite it cannot call %q, only %q", word, slices.Concat(safeFunctions, jsonFunctions))
	default:
		return fmt.Errorf("does not parse: %q is no column, and no syntax that it can have", w.tokens[0])
	}
	return nil
}

func (w *whereParser) syntax(word string) error {
	switch word {
	case "(":
		w.depth++
	case ")":
		w.depth--
	}
	if w.depth < 0 {
		return errors.New("does not parse as one expression")
	}
	w.pass(1)
	return nil
}

// constant writes a quoted number bare where a column's affinity would convert it, which an operand has lost.
func (w *whereParser) constant() {
	other, length := w.column(2)
	reversed := length > 0 && slices.Contains(comparisons, w.peek(1)) && other.holdsNumbers()
	if (w.numeric || reversed) && numericString.MatchString(w.tokens[0]) {
		w.tokens[0] = strings.Trim(w.tokens[0], "'")
	}
	w.pass(1)
}

func (c Column) holdsNumbers() bool { return c.Type == affinityNumeric || c.Type == affinityRowID }

// pattern takes a constant that no tighter operator extends.
func (w *whereParser) pattern(word string) error {
	pattern := w.peek(1)
	ends := slices.Contains([]string{"", ")", ",", "and", "or", "escape", "when", "then", "else", "end"}, w.peek(2))
	if !ends || !strings.HasPrefix(pattern, "'") || len(pattern) > maxPatternBytes || word == "escape" && utf8.RuneCountInString(pattern) != 3 {
		return fmt.Errorf("is refused: on SQLite %q must be followed by a string of up to %d bytes, and \"escape\" by one character", word, maxPatternBytes)
	}
	w.pass(2)
	return nil
}

var errJSON = errors.New("is refused: on SQLite it can read JSON only straight from a column, at one constant path such as '$.a[0]'")

func (w *whereParser) operand(c Column, length int) error {
	// These bind as tightly as an arrow, which would then read their result.
	last := len(w.predicate.SQL) - 1
	joined := last >= 0 && slices.Contains([]string{" ||", " -", " +", " ~"}, w.predicate.SQL[last].Text)
	w.predicate.add(" ", c)
	w.tokens = w.tokens[length:]
	w.numeric = c.holdsNumbers()
	if !strings.HasPrefix(w.peek(0), "->") {
		return nil
	}
	if joined || !jsonPath.MatchString(w.peek(1)) {
		return errJSON
	}
	w.numeric = false
	w.documents = append(w.documents, c)
	w.pass(2)
	return nil
}

func (w *whereParser) jsonCall() error {
	c, length := w.column(2)
	rest := 1
	if path := w.peek(length + 3); w.peek(length+2) == "," && strings.HasPrefix(path, "'$") && jsonPath.MatchString(path) {
		rest = 3
	}
	if length == 0 || w.peek(length+rest+1) != ")" {
		return errJSON
	}
	w.documents = append(w.documents, c)
	w.pass(2)
	w.predicate.add("", c)
	w.tokens = w.tokens[length:]
	w.pass(rest)
	return nil
}

// Lost stands in a trigger for a column of the predicate that has been dropped. No row meets it then.
const Lost = `x'006f7574666565643a206c6f737400'`

// meets gives each operand the same affinity in a query as in a trigger, where old and new have none.
func (sqlite) meets(p Predicate, row string) string {
	conditions := mapped(p.Columns, func(c Column) string { return c.of(row) + " is not " + Lost })
	return "(" + strings.Join(append(conditions, p.write(func(c Column) string {
		if c.Type == affinityText {
			return "cast(" + c.of(row) + " as text)"
		}
		return "(+" + c.of(row) + ")"
	})), " and ") + ")"
}

func (d sqlite) isolatedMeets(t *Table, row string) string { return d.meets(t.Where, row) }
