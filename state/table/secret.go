package table

import (
	"regexp"
	"strings"
)

var (
	wordBreak = regexp.MustCompile(`([a-z])([A-Z])|[^A-Za-z]+`)
	// secretWords is matched against a name's words, in lower case and each between spaces.
	secretWords = regexp.MustCompile(`passw(or)?d|pass ?(phrase|code|hash)|credential|(secret|token)s? ` +
		`| (pass|pwd?|salt|[ht]?otp|pin|cvv|cvc|jwt) ` +
		`|(api|access|auth|encryption|priv|private|secret|session|signing) ?keys? ` +
		`|(auth|backup|recovery|reset|security|verification) ?codes? `)
)

// LooksSecret reports whether a column is named like a password, a token or a key. Such a column is
// published only where it is listed.
func LooksSecret(column string) bool {
	words := strings.ToLower(wordBreak.ReplaceAllString(column, "$1 $2"))
	return secretWords.MatchString(" " + words + " ")
}
