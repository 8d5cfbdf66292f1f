package config

import (
	"fmt"

	"github.com/goccy/go-yaml/token"
)

// Limits on one configuration. The parser's time and memory grow faster than its input with each of
// depth, keys and their length, and aliases multiply what it has read.
const (
	maxFileBytes = 1 << 20
	maxDepth     = 32
	maxKeys      = 1000 // in one mapping
	maxKeyBytes  = 256
	// These count an alias as what it stands for.
	maxValues    = 50_000
	maxTextBytes = 16 << 20

	// No file within maxValues needs as many.
	maxTokens   = 5 * maxValues
	maxProblems = 100
)

var (
	tooDeep       = fmt.Sprintf("this is nested more than %d levels deep, which is the limit", maxDepth)
	tooManyKeys   = fmt.Sprintf("this mapping has more than %d keys, which is the limit", maxKeys)
	keyTooLong    = fmt.Sprintf("this key is longer than %d bytes, which is the limit", maxKeyBytes)
	tooManyValues = fmt.Sprintf("the file has more than %d values, which is the limit; an alias counts as what it stands for", maxValues)
	tooMuchText   = fmt.Sprintf("aliases and references make more than %d MiB of text, which is the limit", maxTextBytes>>20)
)

// level is a mapping or a list that is open.
type level struct {
	// column is where the entries of a block begin. It is 0 between { } or [ ].
	column int
	keys   int
}

// nesting follows the open levels through a file's tokens.
type nesting []level

func (n nesting) inFlow() bool { return len(n) > 0 && n[len(n)-1].column == 0 }

// entry closes and opens blocks for a key or a dash at column.
func (n nesting) entry(column int) nesting {
	if n.inFlow() {
		return n
	}
	for len(n) > 0 && n[len(n)-1].column > column {
		n = n[:len(n)-1]
	}
	if len(n) == 0 || n[len(n)-1].column < column {
		n = append(n, level{column: column})
	}
	return n
}

// checkTokens returns the first limit that a file exceeds, with its line, before the parser pays for it.
func checkTokens(tokens token.Tokens) (line int, problem string) {
	var open nesting
	values := 0
	for i, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			open = append(open, level{})
			values++
		case token.SequenceEndType, token.MappingEndType:
			if open.inFlow() {
				open = open[:len(open)-1]
			}
		case token.SequenceEntryType, token.CollectEntryType:
			open = open.entry(max(1, t.Position.Column))
			values++
		case token.MappingKeyType:
			open = open.entry(max(1, t.Position.Column))
			open[len(open)-1].keys++
		case token.MappingValueType:
			key := tokens[max(0, i-1)]
			if len(key.Value) > maxKeyBytes {
				return key.Position.Line, keyTooLong
			}
			open = open.entry(max(1, keyStart(tokens[:i+1]).Position.Column))
			open[len(open)-1].keys++
			values++
		}
		switch {
		case len(open) > maxDepth:
			return t.Position.Line, tooDeep
		case len(open) > 0 && open[len(open)-1].keys > maxKeys:
			return t.Position.Line, tooManyKeys
		case values > maxValues, i > maxTokens:
			return t.Position.Line, tooManyValues
		}
	}
	return 0, ""
}

// keyStart returns the first token of the key whose colon ends tokens: its anchor or tag, if it has one.
func keyStart(tokens token.Tokens) *token.Token {
	i := len(tokens) - 1
	for line := tokens[i].Position.Line; i > 0 && tokens[i-1].Position.Line == line; i-- {
		switch tokens[i-1].Indicator {
		case token.BlockStructureIndicator, token.FlowCollectionIndicator:
			return tokens[i]
		}
	}
	return tokens[i]
}

// size is how much a node holds.
type size struct{ values, bytes int }

// grow counts what has been read against the limits.
func (d *decoder) grow(line int, by size) {
	if d.tooLarge {
		return
	}
	d.read.values += by.values
	d.read.bytes += by.bytes
	switch {
	case d.read.values > maxValues:
		d.failLimit(line, tooManyValues)
	case d.read.bytes > maxTextBytes:
		d.failLimit(line, tooMuchText)
	}
}

// failLimit ends the reading with this as its only problem.
func (d *decoder) failLimit(line int, message string) {
	d.problems = Problems{{Origin: d.origin, Line: line, Message: message}}
	d.tooLarge = true
}

// record adds a problem, unless there are enough.
func (d *decoder) record(p Problem) {
	if d.stopped() || p.Warning && len(d.problems) >= maxProblems {
		return
	}
	d.problems = append(d.problems, p)
	if !p.Warning {
		d.errors++
	}
}

func (d *decoder) stopped() bool { return d.tooLarge || d.errors >= maxProblems }
