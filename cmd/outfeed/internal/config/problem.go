package config

import (
	"fmt"
	"strings"
)

// Problem is one error or warning in a configuration.
type Problem struct {
	// Origin is the file's name, or the flag or variable that gave the value.
	Origin string
	// Line counts from 1. It is 0 for what is not in the file.
	Line int
	// Key is a path such as sinks[0].from.uri, or empty.
	Key     string
	Message string
	Warning bool
}

// String has the form that editors follow: FILE:LINE: KEY: MESSAGE.
func (p Problem) String() string {
	var b strings.Builder
	if p.Line > 0 {
		fmt.Fprintf(&b, "%s:%d: ", p.Origin, p.Line)
	} else if p.Origin != "" {
		b.WriteString(p.Origin + ": ")
	}
	if p.Warning {
		b.WriteString("warning: ")
	}
	if p.Key != "" {
		b.WriteString(p.Key + ": ")
	}
	return b.String() + p.Message
}

// Problems is the error of an invalid configuration, one to a line.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}
