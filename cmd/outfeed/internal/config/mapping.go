package config

import "encoding/json"

// Mapping is a mapping whose keys are not the schema's to know, such as a request to another service.
// Its values are nil, string, []any, map[string]any, or [json.Number] for a number or a boolean without
// quotes. That keeps its text as it was typed, so that the reader decides what 007 means.
type Mapping map[string]any

func (d *decoder) decodeFree(at place) any {
	switch at.shape {
	case mapping:
		values := map[string]any{}
		for _, child := range at.children {
			values[child.key] = d.decodeFree(at.child(child.key))
		}
		return values
	case list:
		values := make([]any, len(at.children))
		for i := range values {
			values[i] = d.decodeFree(at.item(i))
		}
		return values
	case scalar:
		if at.literal {
			return json.Number(at.text)
		}
		text, err := substitute(at.text, d.lookup)
		for _, err := range flatten(err) {
			d.fail(at, "%v", err)
		}
		return text
	}
	return nil
}
