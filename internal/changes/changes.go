// Package changes defines how the changed columns of an event and their previous values are stored, in the
// feed and as a dead letter.
//
// They stand in the metadata column, so they cost other events nothing, and erasure takes them with the
// metadata. No append can store them, because an appended event's metadata holds no object:
//
//	{"outfeed:changes":{"changed":[["status"]],"previous":"{\"status\":\"new\"}"}}
//
// Each name is in an array of its own, and the old values are a string, so that a search of the text finds
// a changed column and nothing else. The migrations write this form.
package changes

import (
	"bytes"
	"encoding/json"
	"strings"
)

// key has no dot or underscore after "outfeed", which the migrations would take for the schema.
const key = "outfeed:changes"

// Mark is in the text of every event that has changes.
const Mark = `"` + key + `":{`

// Entry is the text that stands for a changed column.
func Entry(column string) string {
	var name strings.Builder
	encoder := json.NewEncoder(&name)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(column) // a string into memory cannot fail
	return "[" + strings.TrimSpace(name.String()) + "]"
}

// Changes is what an event says of its row before the change.
type Changes struct {
	Changed  []string
	Previous json.RawMessage
}

type stored struct {
	Changed  [][1]string `json:"changed"`
	Previous string      `json:"previous,omitempty"`
}

// Cut takes the changes out of a metadata column, and returns the rest, which may be empty. Text without
// valid changes is returned whole.
func Cut(text []byte) (c Changes, rest []byte) {
	if !bytes.Contains(text, []byte(Mark)) {
		return c, text
	}
	var members map[string]json.RawMessage
	var s stored
	if json.Unmarshal(text, &members) != nil || json.Unmarshal(members[key], &s) != nil {
		return c, text
	}
	for _, entry := range s.Changed {
		c.Changed = append(c.Changed, entry[0])
	}
	if s.Previous != "" {
		c.Previous = []byte(s.Previous)
	}
	delete(members, key)
	if len(members) > 0 {
		rest, _ = json.Marshal(members) // they have just been parsed
	}
	return c, rest
}

// Join is the reverse of Cut.
func Join(c Changes, metadata map[string]string) []byte {
	if len(c.Changed)+len(c.Previous) == 0 {
		text, _ := json.Marshal(metadata) // strings cannot fail
		return text
	}
	s := stored{Previous: string(c.Previous)}
	for _, column := range c.Changed {
		s.Changed = append(s.Changed, [1]string{column})
	}
	members := map[string]any{key: s}
	for name, value := range metadata {
		if name != key {
			members[name] = value
		}
	}
	text, _ := json.Marshal(members)
	return text
}
