// Package bearer reads and checks the bearer token of a call.
package bearer

import (
	"crypto/sha256"
	"crypto/subtle"
	"strings"
)

// Token returns the token in the value of an Authorization header, or "" if there is none.
func Token(authorization string) string {
	scheme, token, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// Secrets is a list of tokens, of which it keeps only digests.
type Secrets [][sha256.Size]byte

// Add appends a secret.
func (s *Secrets) Add(secret string) { *s = append(*s, sha256.Sum256([]byte(secret))) }

// Index returns the place of token in the list, or -1, in a time that depends on neither.
func (s Secrets) Index(token string) int {
	digest := sha256.Sum256([]byte(token))
	match := -1
	for i := range s {
		match = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(digest[:], s[i][:]), i, match)
	}
	return match
}
