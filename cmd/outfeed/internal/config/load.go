package config

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/outfeed/outfeed/connector"
)

// Override is a value from outside the file, which replaces the file's. It is
// taken as it is, without substitution.
type Override struct {
	// Key is a path such as "grpc.bind".
	Key   string
	Value string
	// Origin is the flag or variable, for messages.
	Origin string
	// Default makes it apply only where the file has no value.
	Default bool
}

// Load reads the file at path, applies overrides and defaults, and checks the
// result. With an empty path there is no file. If the content is invalid, the
// error is a [Problems] with everything that is wrong, warnings included.
func Load(path string, kinds []connector.Kind, overrides ...Override) (file *File, warnings Problems, err error) {
	var text string
	if path != "" {
		if text, err = readText(path); err != nil {
			return nil, nil, fmt.Errorf("read the configuration: %w", err)
		}
	}
	d := &decoder{origin: path, kinds: kinds}
	file = &File{Database: DefaultDatabase, GRPC: GRPC{Listener: Listener{Bind: DefaultGRPC}}, HTTP: Listener{Bind: DefaultHTTP}}
	if root := d.parse(text); root != nil {
		if path != "" && root.shape == null {
			d.failLine(0, "the file has no settings")
		}
		for _, o := range overrides {
			steps := strings.Split(o.Key, ".")
			if !o.Default || !root.has(steps) {
				root.set(steps, &node{shape: scalar, text: o.Value, origin: o.Origin})
			}
		}
		d.decode(place{node: root}, reflect.ValueOf(file).Elem())
	}
	slices.SortStableFunc(d.problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	if d.errors >= maxProblems && !d.tooLarge {
		d.problems = append(d.problems, Problem{Origin: path, Message: fmt.Sprintf("stopped after %d errors", maxProblems)})
	}
	if slices.ContainsFunc(d.problems, func(p Problem) bool { return !p.Warning }) {
		return nil, nil, d.problems
	}
	return file, d.problems, nil
}

// readText reads a file as UTF-8, or as UTF-16 if its byte order mark says so.
func readText(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	decoded := transform.NewReader(f, transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator))
	text, err := io.ReadAll(io.LimitReader(decoded, maxFileBytes+1))
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	if len(text) > maxFileBytes {
		return "", fmt.Errorf("%s is larger than %d MiB", path, maxFileBytes>>20)
	}
	return string(text), nil
}
