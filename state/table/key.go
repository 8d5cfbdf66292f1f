package table

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// ErrPosition means that a position is none that a page of this table has returned.
var ErrPosition = errors.New("not a position in this table")

var uuidText = regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}$`)

// split returns the text of each key column in an id, or false if no row can have that id.
func (t *Table) split(id string) ([]string, bool) {
	parts := []string{id}
	if len(t.Key) > 1 {
		var elements []json.RawMessage
		if json.Unmarshal([]byte(id), &elements) != nil || len(elements) != len(t.Key) {
			return nil, false
		}
		parts = mapped(elements, func(element json.RawMessage) (text string) {
			if json.Unmarshal(element, &text) != nil {
				return string(element)
			}
			return text
		})
	}
	for i, part := range parts {
		if !fits(t.Key[i], part) {
			return nil, false
		}
	}
	return parts, true
}

// CanHaveID is false of text that is no row's id as events spell it, as far as can be told without the database.
func (t *Table) CanHaveID(id string) bool {
	parts, valid := t.split(id)
	for i, part := range parts {
		if c := t.Key[i]; c.Kind == Integer && !c.Array || c.Type == affinityRowID {
			n, err := strconv.ParseInt(part, 10, 64)
			valid = valid && err == nil && strconv.FormatInt(n, 10) == part
		}
	}
	if valid && len(t.Key) > 1 {
		var compact bytes.Buffer
		return json.Compact(&compact, []byte(id)) == nil && compact.Len() == len(id)
	}
	return valid
}

// TextKey returns the key's columns whose JSON is a string even where it reads as a number or a boolean.
func (t *Table) TextKey() []string {
	var names []string
	for _, c := range t.Key {
		if t.dialect().quotes(c) {
			names = append(names, c.Published())
		}
	}
	return names
}

// fits is false of text that is no value of the column, as far as can be told without the database.
func fits(c Column, text string) bool {
	switch {
	case c.Kind == Integer && !c.Array:
		_, err := strconv.ParseInt(text, 10, 64)
		return err == nil
	case c.Kind == UUID && !c.Array:
		return uuidText.MatchString(text)
	}
	return utf8.ValidString(text) && !strings.ContainsRune(text, 0)
}
