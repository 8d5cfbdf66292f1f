package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
)

type shape string

const (
	null    shape = "nothing"
	scalar  shape = "a single value"
	list    shape = "a list"
	mapping shape = "a mapping"
	broken  shape = "broken" // reported already
)

// node is a YAML value with its aliases resolved. A scalar keeps its text as it
// was typed: the Go type decides what 007 or no means, not YAML.
type node struct {
	shape    shape
	line     int
	origin   string // set if it is an override
	key      string // set in a mapping
	text     string
	literal  bool // a number or a boolean, without quotes
	children []*node
}

func (n *node) get(key string) *node {
	if i := slices.IndexFunc(n.children, func(c *node) bool { return c.key == key }); i >= 0 && n.shape == mapping {
		return n.children[i]
	}
	return nil
}

func (n *node) has(path []string) bool {
	child := n.get(path[0])
	return child != nil && (len(path) == 1 || child.has(path[1:]))
}

// set puts value at a path. It copies what it passes, which an alias may share.
func (n *node) set(path []string, value *node) {
	if n.shape != mapping && n.shape != null {
		return // decoding will report it
	}
	child := value
	if len(path) > 1 {
		child = &node{shape: mapping, origin: value.origin}
		if old := n.get(path[0]); old != nil {
			*child = *old
		}
		child.set(path[1:], value)
	}
	child.key = path[0]
	n.shape = mapping
	n.children = append(slices.DeleteFunc(slices.Clone(n.children), func(c *node) bool { return c.key == child.key }), child)
}

// parse returns nil if text is not YAML, or exceeds a limit.
func (d *decoder) parse(text string) *node {
	tokens := lexer.Tokenize(strings.ReplaceAll(text, "\r\n", "\n")) // it counts a comment's CRLF as two lines
	if line, problem := checkTokens(tokens); problem != "" {
		d.failLimit(line, problem)
		return nil
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		d.failSyntax(text, err)
		return nil
	}
	var root *node
	for _, doc := range file.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		n := d.convert(doc.Body, map[string]anchor{})
		if root != nil {
			d.failLine(n.line, "a second YAML document begins here: remove the --- above it")
			break
		}
		root = n
	}
	if d.tooLarge {
		return nil
	}
	if root == nil {
		return &node{shape: null}
	}
	return root
}

// failSyntax leaves out the parser's excerpt and quotations, which may be secret.
func (d *decoder) failSyntax(text string, err error) {
	syntax, ok := errors.AsType[yaml.Error](err)
	if !ok || syntax.GetToken() == nil {
		d.failLine(0, "invalid YAML")
		return
	}
	message, _, _ := strings.Cut(syntax.GetMessage(), ` "`)
	message = "invalid YAML: " + strings.TrimSuffix(message, ":")
	line, lines := syntax.GetToken().Position.Line, strings.Split(text, "\n")
	if line >= 1 && line <= len(lines) {
		if strings.Contains(lines[line-1], "\t") {
			message += " (indent with spaces, not tabs)"
		} else if strings.Contains(lines[line-1], "\u00a0") {
			message += " (the line has a no-break space, as copying from a web page leaves)"
		} else if strings.Contains(lines[line-1], "${") {
			message += ` (between { } or [ ], a reference needs quotes: "${env:NAME}")`
		}
	}
	d.failLine(line, message)
}

// anchor is a node that aliases can stand for.
type anchor struct {
	node node
	size size
}

func (d *decoder) convert(in ast.Node, anchors map[string]anchor) *node {
	n := &node{shape: scalar, line: in.GetToken().Position.Line}
	switch in := in.(type) {
	case *ast.NullNode:
		n.shape = null
	case *ast.LiteralNode:
		n.text = in.Value.Value
	case *ast.StringNode:
		n.text = in.Value
	case *ast.AnchorNode:
		before := d.read
		n = d.convert(in.Value, anchors)
		anchors[in.Name.GetToken().Value] = anchor{*n, size{d.read.values - before.values, d.read.bytes - before.bytes}}
		return n
	case *ast.AliasNode:
		if target, ok := anchors[in.Value.GetToken().Value]; ok {
			d.grow(n.line, target.size)
			return new(target.node)
		}
		n.shape = broken
		d.failLine(n.line, "this alias has no anchor above it: quote a value that begins with *")
	case *ast.TagNode:
		if in.Start.Value == "!!str" && in.Value != nil {
			return d.convert(in.Value, anchors)
		}
		n.shape = broken
		d.failLine(n.line, "YAML tags are not supported: quote a value that begins with !")
	case *ast.MappingKeyNode:
		return d.convert(in.Value, anchors)
	case *ast.SequenceNode:
		n.shape = list
		for _, item := range in.Values {
			n.children = append(n.children, d.convert(item, anchors))
		}
	case *ast.MappingNode:
		n.shape = mapping
		d.convertPairs(n, in.Values, anchors)
	default: // numbers and booleans
		n.text, n.literal = in.GetToken().Value, true
	}
	d.grow(n.line, size{values: 1, bytes: len(n.text)})
	return n
}

func (d *decoder) convertPairs(n *node, pairs []*ast.MappingValueNode, anchors map[string]anchor) {
	var merged []*node
	byKey := map[string]*node{}
	for _, pair := range pairs {
		key, value := d.convert(pair.Key, anchors), d.convert(pair.Value, anchors)
		if len(key.text) > maxKeyBytes {
			d.failLimit(key.line, keyTooLong)
		}
		if d.tooLarge {
			return
		}
		switch first := byKey[key.text]; {
		case pair.Key.IsMergeKey() && value.shape == list:
			merged = append(merged, value.children...)
		case pair.Key.IsMergeKey():
			merged = append(merged, value)
		case first != nil:
			d.failLine(key.line, fmt.Sprintf("this key is already set on line %d", first.line))
		default:
			value.key, value.line = key.text, key.line
			byKey[key.text] = value
			n.children = append(n.children, value)
		}
	}
	for _, other := range merged {
		if other.shape != mapping && other.shape != broken {
			d.failLine(other.line, "<< merges only mappings")
			continue
		}
		for _, child := range other.children {
			if byKey[child.key] == nil {
				byKey[child.key] = child
				n.children = append(n.children, child)
			}
		}
	}
	if len(n.children) > maxKeys {
		d.failLimit(n.line, tooManyKeys)
	}
}
