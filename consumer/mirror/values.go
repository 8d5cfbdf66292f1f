package mirror

import (
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// textOf is a string's content, and any other value's JSON.
func textOf(value gjson.Result) string {
	if value.Type == gjson.String {
		return value.Str
	}
	return value.Raw
}

// integer accepts only the usual spelling, so that the id "007" cannot stand for the row 7.
func integer(text string) (int64, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil && strconv.FormatInt(n, 10) == text
}

// appendArray writes a JSON array in PostgreSQL's syntax.
func appendArray(b []byte, array gjson.Result, ofJSON bool) []byte {
	b = append(b, '{')
	for i, v := range array.Array() {
		if i > 0 {
			b = append(b, ',')
		}
		switch {
		case v.Type == gjson.Null:
			b = append(b, "NULL"...)
		case ofJSON:
			b = appendElement(b, v.Raw)
		case v.IsArray():
			b = appendArray(b, v, false)
		case v.Type == gjson.String || v.IsObject():
			b = appendElement(b, textOf(v))
		default:
			b = append(b, v.Raw...)
		}
	}
	return append(b, '}')
}

var elementEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func appendElement(b []byte, text string) []byte {
	return append(append(append(b, '"'), elementEscaper.Replace(text)...), '"')
}
