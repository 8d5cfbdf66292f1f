package pull

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/outfeed/outfeed/connector"
)

// The place in JSON that the user never saw. protojson varies its spaces on purpose.
var jsonPosition = regexp.MustCompile(`^proto:.\(line \d+:\d+\): `)

// request builds a message from mappings, each of which overrides those before it.
func (c codec) request(ctx context.Context, input protoreflect.MessageDescriptor, layers ...connector.Mapping) (*dynamicpb.Message, error) {
	merged := map[string]any{}
	for _, layer := range layers {
		fields, err := messageJSON(input, layer)
		if err != nil {
			return nil, err
		}
		overlay(merged, fields)
	}
	text, err := json.Marshal(merged)
	if err != nil {
		return nil, err
	}
	m := dynamicpb.NewMessage(input)
	if err = c.unmarshal(ctx, text, m); err != nil && jsonPosition.MatchString(err.Error()) {
		err = fmt.Errorf("%s", jsonPosition.ReplaceAllString(err.Error(), ""))
	}
	return m, err
}

// overlay merges mappings key by key. Anything else, a list too, is replaced.
func overlay(base, over map[string]any) {
	for key, value := range over {
		under, ok := base[key].(map[string]any)
		if inner, both := value.(map[string]any); ok && both {
			overlay(under, inner)
		} else {
			base[key] = value
		}
	}
}

// messageJSON gives each scalar the JSON type that its field wants, and each field one spelling.
func messageJSON(m protoreflect.MessageDescriptor, given map[string]any) (map[string]any, error) {
	fields := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		field, err := findField(m, name)
		if err != nil {
			return nil, err
		}
		if _, twice := fields[field.JSONName()]; twice {
			return nil, fmt.Errorf("%s is set twice", field.Name())
		}
		if fields[field.JSONName()], err = fieldJSON(field, given[name]); err != nil {
			return nil, err
		}
	}
	return fields, nil
}

func fieldJSON(field protoreflect.FieldDescriptor, given any) (_ any, err error) {
	list, isList := given.([]any)
	entries, isMap := given.(map[string]any)
	switch {
	case given == nil:
		return nil, nil
	case field.IsList() && isList:
		values := make([]any, len(list))
		for i := 0; i < len(list) && err == nil; i++ {
			values[i], err = valueJSON(field, list[i])
		}
		return values, err
	case field.IsMap() && isMap:
		values := map[string]any{}
		for key, entry := range entries {
			if values[key], err = valueJSON(field.MapValue(), entry); err != nil {
				return nil, err
			}
		}
		return values, nil
	case field.IsList():
		return nil, fmt.Errorf("%s is repeated: want a list", field.Name())
	case field.IsMap():
		return nil, fmt.Errorf("%s is a map: want a mapping", field.Name())
	}
	return valueJSON(field, given)
}

func valueJSON(field protoreflect.FieldDescriptor, given any) (any, error) {
	kind := sortOf(field)
	if strings.HasPrefix(kind, "google.protobuf.") {
		return untypedJSON(given), nil
	}
	var text string
	switch given := given.(type) {
	case map[string]any:
		if compound(field) {
			return messageJSON(field.Message(), given)
		}
		return nil, fmt.Errorf("%s: want a single value, not a mapping", field.Name())
	case string, json.Number:
		text = fmt.Sprint(given)
	default:
		return nil, fmt.Errorf("%s: want one value", field.Name())
	}
	switch {
	case compound(field):
		return nil, fmt.Errorf("%s: want a mapping; %s", field.Name(), fieldsOf(field.Message()))
	case kind == "bool":
		return untypedJSON(json.Number(text)), nil
	case kind == "enum":
		return enumJSON(field, text)
	}
	return text, nil // protojson takes numbers in quotes, and exactly
}

func enumJSON(field protoreflect.FieldDescriptor, text string) (any, error) {
	values := field.Enum().Values()
	if values.ByName(protoreflect.Name(text)) != nil {
		return text, nil
	}
	var number int32
	if json.Unmarshal([]byte(text), &number) == nil {
		return number, nil
	}
	names := make([]protoreflect.Name, values.Len())
	for i := range names {
		names[i] = values.Get(i).Name()
	}
	return nil, fmt.Errorf("%s: want one of %s", field.Name(), joined(names))
}

// untypedJSON is for a Struct or an Any, where only the quotes tell a number or a boolean from text.
func untypedJSON(given any) any {
	switch given := given.(type) {
	case json.Number:
		if literal := json.RawMessage(strings.ToLower(string(given))); json.Valid(literal) {
			return literal
		}
		return string(given)
	case []any:
		values := make([]any, len(given))
		for i, value := range given {
			values[i] = untypedJSON(value)
		}
		return values
	case map[string]any:
		values := map[string]any{}
		for key, value := range given {
			values[key] = untypedJSON(value)
		}
		return values
	}
	return given
}
