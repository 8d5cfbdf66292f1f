package sqldb

import (
	"strconv"
	"strings"
)

// Args collects the arguments of a statement that is built in parts.
type Args []any

// Add appends a value and returns its placeholder.
func (a *Args) Add(value any) string {
	*a = append(*a, value)
	return "$" + strconv.Itoa(len(*a))
}

// List appends values and returns their placeholders in parentheses, for IN.
func List[T any](a *Args, values []T) string {
	marks := make([]string, len(values))
	for i, v := range values {
		marks[i] = a.Add(v)
	}
	return "(" + strings.Join(marks, ", ") + ")"
}
