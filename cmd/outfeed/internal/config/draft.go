package config

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Draft is a first configuration for a database.
type Draft struct {
	Database, Schema string
	// DatabaseVariable, if set, names the environment variable that the file reads in place of Database.
	DatabaseVariable string
	Tables           []DraftTable
}

// DraftTable is one of the database's tables.
type DraftTable struct {
	Track
	// Pattern matches it, with the others of its schema.
	Pattern string
	// Secret and Unfit hold the columns that are left out for their names, and because they cannot be used.
	Secret, Unfit []string
	// Problem says why it cannot be tracked, if so.
	Problem string
}

const draftHead = `# Outfeed's configuration. Check it with ` + "`outfeed validate --config FILE`, and run it with `outfeed serve --config FILE`." + `
# Any value can come from elsewhere, as "${env:NAME}" or "${file:PATH}". Keep passwords and tokens there.

`

const draftTrack = `
# Each entry publishes a table's changes as events of a type. Only the listed columns are published, so read
# the lists, and delete what must stay private. An entry may also have:
#   tenant: COLUMN        the column with the row's tenant
#   soft_delete: COLUMN   the column that marks a row as deleted
#   history: true         keeps the columns in each event
# To follow new tables and columns too, write a pattern instead: - { table: "*", exclude: [sessions, users.notes] }
`

const draftTail = `
# The listeners. An address beyond loopback needs tokens or client certificates.
# grpc: { bind: "` + DefaultGRPC + `" }
# http: { bind: "` + DefaultHTTP + `" }
# tokens:
#   - { name: reader, token: "${env:READER_TOKEN}" }

# Events are kept for ever, unless their type is listed here.
# retention:
#   - { type: TYPE, compact_after: 168h }
`

// String returns the file.
func (d Draft) String() string {
	database := yamlText(d.Database)
	if d.DatabaseVariable != "" {
		database = `"${env:` + d.DatabaseVariable + `}"`
	}
	head := draftHead + "database: " + database + "\n"
	if d.Schema != "" {
		head += "schema: " + yamlText(d.Schema) + "\n"
	}
	text := head + draftTrack + d.entries() + draftTail
	if len(text) > maxFileBytes || d.values() > maxValues {
		return head + d.patterns() + draftTail
	}
	return text
}

// values is at least the number that the file has.
func (d Draft) values() int {
	count := 10
	for _, t := range d.Tables {
		count += 8 + len(t.Columns)
	}
	return count
}

func (d Draft) entries() string {
	var b strings.Builder
	if slices.ContainsFunc(d.Tables, func(t DraftTable) bool { return t.Problem == "" }) {
		b.WriteString("track:\n")
	} else {
		b.WriteString("# The database has no table to track.\n")
	}
	for _, t := range d.Tables {
		if t.Problem != "" {
			fmt.Fprintf(&b, "  # %s is left out: %s\n", yamlText(t.Table), oneLine(t.Problem))
			continue
		}
		fmt.Fprintf(&b, "  - type: %s\n    table: %s\n    columns: [%s]\n", yamlText(t.Type), yamlText(t.Table), yamlList(t.Columns))
		if len(t.Secret) > 0 {
			fmt.Fprintf(&b, "    # Left out, since they are named like secrets: %s\n", yamlList(t.Secret))
		}
		if len(t.Unfit) > 0 {
			fmt.Fprintf(&b, "    # Left out, since they cannot be read or named: %s\n", yamlList(t.Unfit))
		}
	}
	return b.String()
}

func (d Draft) patterns() string {
	var patterns []string
	for _, t := range d.Tables {
		patterns = append(patterns, "  - table: "+yamlText(t.Pattern)+"\n")
	}
	const why = "\n# The database has more columns than a file can list. These patterns publish all but those that are named\n" +
		"# like secrets. To keep more private, give one `exclude: [TABLE, TABLE.COLUMN]`.\ntrack:\n"
	return why + strings.Join(slices.Compact(patterns), "")
}

var plainText = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.]*$`)

// yamlText writes a value that is read back as it is. Go's escapes are YAML's too.
func yamlText(text string) string {
	words := []string{"null", "true", "false", "yes", "no", "on", "off", "y", "n"}
	if plainText.MatchString(text) && !slices.Contains(words, strings.ToLower(text)) {
		return text
	}
	return strconv.Quote(strings.ReplaceAll(text, "${", "$${"))
}

func yamlList(texts []string) string {
	values := make([]string, len(texts))
	for i, text := range texts {
		values[i] = yamlText(text)
	}
	return strings.Join(values, ", ")
}

// oneLine keeps text within its comment.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if strconv.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}
