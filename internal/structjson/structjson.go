// Package structjson turns JSON and payloads into protobuf Structs without changing a number.
package structjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

const (
	// MaxDepth is the deepest nesting that stays within protobuf parsers' default of 100 messages.
	MaxDepth = 32
	// maxStructBytes leaves room under gRPC's default of 4 MiB for the message around the Struct.
	maxStructBytes = 7 << 19
)

// ErrTooLarge means that a client with default settings could not read the Struct.
var ErrTooLarge = errors.New("the JSON nests deeper than 32 levels or takes more than 3.5 MiB as a Struct")

// Valid reports whether text is JSON in UTF-8.
func Valid(text []byte) bool { return utf8.Valid(text) && json.Valid(text) }

// PayloadJSON returns a payload that is JSON as it is, and any other as {"contentType", "base64"}.
func PayloadJSON(contentType string, payload []byte) []byte {
	if Valid(payload) {
		return payload
	}
	text, _ := json.Marshal(struct { // a string and bytes always encode
		ContentType string `json:"contentType"`
		Base64      []byte `json:"base64"`
	}{contentType, payload})
	return text
}

// TooDeep reports whether JSON text nests deeper than MaxDepth.
func TooDeep(text []byte) bool {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			if depth++; depth > MaxDepth {
				return true
			}
		case c == '}' || c == ']':
			depth--
		}
	}
	return false
}

// Struct converts JSON text. Anything but an object is wrapped as {"value": …}, and a number that a
// double would change becomes a string.
func Struct(text []byte) (*structpb.Struct, error) {
	if TooDeep(text) {
		return nil, ErrTooLarge
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var decoded any
	if err := decoder.Decode(&decoded); err != nil {
		return nil, err
	}
	v := value(decoded)
	s := v.GetStructValue()
	if s == nil {
		s = &structpb.Struct{Fields: map[string]*structpb.Value{"value": v}}
	}
	if proto.Size(s) > maxStructBytes {
		return nil, ErrTooLarge
	}
	return s, nil
}

func value(decoded any) *structpb.Value {
	switch v := decoded.(type) {
	case map[string]any:
		fields := make(map[string]*structpb.Value, len(v))
		for key, item := range v {
			fields[key] = value(item)
		}
		return structpb.NewStructValue(&structpb.Struct{Fields: fields})
	case []any:
		items := make([]*structpb.Value, len(v))
		for i, item := range v {
			items[i] = value(item)
		}
		return structpb.NewListValue(&structpb.ListValue{Values: items})
	case json.Number:
		if f, ok := double(string(v)); ok {
			return structpb.NewNumberValue(f)
		}
		return structpb.NewStringValue(string(v))
	case string:
		return structpb.NewStringValue(v)
	case bool:
		return structpb.NewBoolValue(v)
	}
	return structpb.NewNullValue()
}

// double reports whether a number survives as a float64: printed again it must have the same digits,
// and one written as an integer must also be the same when a client casts it to an integer.
func double(number string) (float64, bool) {
	f, err := strconv.ParseFloat(number, 64)
	if err != nil || digits(number) != digits(strconv.FormatFloat(f, 'e', -1, 64)) {
		return 0, false
	}
	if math.Abs(f) > 1<<53 && !strings.ContainsAny(number, ".eE") {
		return f, strconv.FormatFloat(f, 'f', 0, 64) == number
	}
	return f, true
}

// digits returns a number's significant digits.
func digits(number string) string {
	if i := strings.IndexAny(number, "eE"); i >= 0 {
		number = number[:i]
	}
	return strings.Trim(strings.Replace(number, ".", "", 1), "-0")
}
