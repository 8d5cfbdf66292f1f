package config

import (
	"encoding/json"

	"github.com/outfeed/outfeed/internal/check"
)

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
		for _, err := range check.Flatten(err) {
			d.fail(at, "%v", err)
		}
		return text
	}
	return nil
}
