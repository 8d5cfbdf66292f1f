// Package reference writes the manual's pages on the commands and on the configuration, from their own descriptions.
package reference

import (
	"regexp"
	"strings"
)

const notice = "<!-- Written by `make generate` from the code. Edit the descriptions there. -->\n\n"

var (
	markup = strings.NewReplacer("*", `\*`, "|", `\|`, "<", `\<`, "$", `\$`)
	page   = regexp.MustCompile(`docs/([\w/-]+\.md(?:#[\w-]+)?)`)
	flag   = regexp.MustCompile(`--[a-z][a-z-]*`)
)

// prose turns plain text into Markdown, in which a page of the manual is a link and a flag is code.
func prose(text string) string {
	text = flag.ReplaceAllString(markup.Replace(text), "`$0`")
	return page.ReplaceAllString(text, "[$1]($1)")
}

func code(text string) string { return "`" + text + "`" }
