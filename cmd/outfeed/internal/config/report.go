package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/outfeed/outfeed/internal/check"
)

// place is a node and the path that led to it.
type place struct {
	*node
	path string
}

// child returns the place of a key. If the file lacks it, that is an empty node
// on the line of its parent.
func (p place) child(key string) place {
	n := p.get(key)
	if n == nil {
		n = &node{shape: null, line: p.line, origin: p.origin}
	}
	return place{n, strings.TrimPrefix(p.path+"."+key, ".")}
}

func (p place) item(i int) place { return place{p.children[i], fmt.Sprintf("%s[%d]", p.path, i)} }

// follow walks a path such as "sinks[0].id", whose first key must be in the file.
func (p place) follow(path string) (place, bool) {
	steps := strings.Split(strings.NewReplacer("[", ".", "]", "").Replace(path), ".")
	if strings.Contains(path, " ") || p.get(steps[0]) == nil {
		return p, false
	}
	for _, step := range steps {
		if i, err := strconv.Atoi(step); err == nil && p.shape == list && i >= 0 && i < len(p.children) {
			p = p.item(i)
		} else {
			p = p.child(step)
		}
	}
	return p, true
}

func (d *decoder) failLine(line int, message string) {
	d.record(Problem{Origin: d.origin, Line: line, Message: message})
}

// fail reports a value that could not be decoded.
func (d *decoder) fail(at place, format string, args ...any) {
	d.undecoded = append(d.undecoded, at.path)
	d.add(at, fmt.Sprintf(format, args...), false)
}

// report records a validation's errors, each under the first of places that has
// the key it begins with, or else at the first.
func (d *decoder) report(err error, places ...place) {
	for _, err := range check.Flatten(err) {
		if d.stopped() {
			return
		}
		at, message := places[0], err.Error()
		if key, rest, found := strings.Cut(message, ": "); found && keyPath.MatchString(key) {
			at, message = places[0].child(key), rest
			for _, p := range places {
				if found, ok := p.follow(key); ok {
					at = found
					break
				}
			}
		}
		// What failed to decode is a zero value now, and would be reported twice.
		if !slices.ContainsFunc(d.undecoded, func(path string) bool { return within(path, at.path) || within(at.path, path) }) {
			d.add(at, message, check.IsWarning(err))
		}
	}
}

func within(path, outer string) bool {
	return strings.HasPrefix(path+".", outer+".") || strings.HasPrefix(path, outer+"[")
}

func (d *decoder) add(at place, message string, warning bool) {
	if d.stopped() {
		return
	}
	// A validator may quote a value, and what was substituted may be a secret.
	for value, reference := range d.substituted {
		message = strings.ReplaceAll(message, value, reference)
	}
	p := Problem{Origin: cmp.Or(at.origin, d.origin), Line: at.line, Key: at.path, Message: message, Warning: warning}
	if !slices.Contains(d.problems, p) {
		d.record(p)
	}
}
