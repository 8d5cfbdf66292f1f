package pull

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// sortOf names what a field holds, ignoring widths and wrappers: "integer", "number", "string", "bytes",
// "bool", "enum", or a message's full name.
func sortOf(field protoreflect.FieldDescriptor) string {
	switch field.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		if m := field.Message(); m.ParentFile().Path() == "google/protobuf/wrappers.proto" {
			return sortOf(m.Fields().Get(0))
		}
		return string(field.Message().FullName())
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.BoolKind, protoreflect.EnumKind:
		return field.Kind().String()
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		return "number"
	}
	return "integer"
}

// compound reports whether the JSON form of a field's values is an object or an array.
func compound(field protoreflect.FieldDescriptor) bool {
	switch s := sortOf(field); s {
	case "google.protobuf.Timestamp", "google.protobuf.Duration", "google.protobuf.Value":
		return false
	default:
		return field.Message() != nil && s == string(field.Message().FullName())
	}
}

// text returns a value as its JSON form spells it, without the quotes, or "" if it is absent.
// field may be nil for a message.
func (c codec) text(ctx context.Context, field protoreflect.FieldDescriptor, value protoreflect.Value) (string, error) {
	switch v := value.Interface().(type) {
	case nil:
		return "", nil
	case []byte:
		return base64.StdEncoding.EncodeToString(v), nil
	case protoreflect.EnumNumber:
		if named := field.Enum().Values().ByNumber(v); named != nil {
			return string(named.Name()), nil
		}
	case protoreflect.Message:
		text, err := c.marshal(ctx, v)
		var unquoted string
		if err != nil || json.Unmarshal(text, &unquoted) == nil {
			return unquoted, err
		}
		return string(text), nil
	}
	return value.String(), nil
}

// parse undoes text.
func (c codec) parse(ctx context.Context, field protoreflect.FieldDescriptor, text string) (protoreflect.Value, error) {
	if field.Message() == nil {
		return parseScalar(field, text)
	}
	encoded, m := []byte(text), dynamicpb.NewMessage(field.Message())
	if !compound(field) {
		encoded, _ = json.Marshal(text) // a string always encodes
	}
	return protoreflect.ValueOfMessage(m), c.unmarshal(ctx, encoded, m)
}

func parseScalar(field protoreflect.FieldDescriptor, text string) (protoreflect.Value, error) {
	var value any
	var err error
	switch kind := field.Kind().String(); {
	case kind == "string":
		value = text
	case kind == "bytes":
		value, err = base64.StdEncoding.DecodeString(text)
	case kind == "bool":
		value, err = strconv.ParseBool(text)
	case kind == "double":
		value, err = strconv.ParseFloat(text, 64)
	case kind == "uint64", kind == "fixed64":
		value, err = strconv.ParseUint(text, 10, 64)
	case kind == "uint32", kind == "fixed32":
		var n uint64
		n, err = strconv.ParseUint(text, 10, 32)
		value = uint32(n)
	case strings.HasSuffix(kind, "64"):
		value, err = strconv.ParseInt(text, 10, 64)
	case strings.HasSuffix(kind, "32"):
		var n int64
		n, err = strconv.ParseInt(text, 10, 32)
		value = int32(n)
	}
	if value == nil || err != nil {
		return protoreflect.Value{}, fmt.Errorf("%.80q does not fit a field of type %s", text, field.Kind())
	}
	return protoreflect.ValueOf(value), nil
}
