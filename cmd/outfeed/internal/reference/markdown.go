// Package reference writes the manual's pages on the commands and on the configuration, from their own descriptions.
package reference

import (
	"regexp"
	"strings"
)

const notice = "<!-- Written by `make generate` from the code. Edit the descriptions there. -->\n\n"

var (
	markup = strings.NewReplacer("*", `\*`, "|", `\|`, "<", `\<`, "$", `\$`)
	title  = strings.NewReplacer("guides/", "the guide: ", ".md#", ": ", ".md", "", "-", " ")
	page   = regexp.MustCompile(`docs/[\w/-]+\.md(#[\w-]+)?`)
	flag   = regexp.MustCompile(`--[a-z][a-z-]*`)
)

// prose turns plain text into Markdown, in which a page of the manual is a link and a flag is code.
func prose(text string) string {
	text = flag.ReplaceAllString(markup.Replace(text), "`$0`")
	return page.ReplaceAllStringFunc(text, link)
}

func link(path string) string {
	target := strings.TrimPrefix(path, "docs/")
	return "[" + title.Replace(target) + "](" + target + ")"
}

func code(text string) string { return "`" + text + "`" }
