package eventjson

import (
	"encoding/json"
	"errors"
	"fmt"
)

// Metadata is read from a JSON object, whose numbers and booleans become the text that they are written as.
type Metadata map[string]string

// UnmarshalJSON implements [json.Unmarshaler].
func (m *Metadata) UnmarshalJSON(text []byte) error {
	var values map[string]json.RawMessage
	if json.Unmarshal(text, &values) != nil {
		return errors.New("metadata must be a JSON object")
	}
	if len(values) == 0 {
		return nil
	}
	*m = make(Metadata, len(values))
	for key, value := range values {
		switch value[0] {
		case '{', '[', 'n':
			return fmt.Errorf("key %.64q of metadata must be a string, a number or a boolean", key)
		case '"':
			var text string
			_ = json.Unmarshal(value, &text) // it has been parsed once
			(*m)[key] = text
		default:
			(*m)[key] = string(value)
		}
	}
	return nil
}
