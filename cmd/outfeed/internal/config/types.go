package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/check"
)

// checkTypes finds entity types that miss a tracked one narrowly, and so would match no event. Any other
// name may be that of appended events.
func (f *File) checkTypes() error {
	tracked := trackedNames{types: map[string]bool{}, folded: map[string]string{}, tables: map[string]string{}}
	for _, t := range f.Track {
		if t.IsPattern() {
			continue
		}
		tracked.types[t.Type] = true
		tracked.folded[strings.ToLower(t.Type)] = t.Type
		tracked.tables[t.Table] = t.Type
	}
	var errs []error
	report := func(err error, key string, indexes ...any) {
		if err != nil {
			errs = append(errs, check.Under(fmt.Sprintf(key, indexes...), err))
		}
	}
	for i, sink := range f.Sinks {
		if sink.From.URI != nil {
			continue
		}
		for j, name := range sink.From.Types {
			report(tracked.check(name, sink.From.Types, fmt.Errorf), "sinks[%d].from.types[%d]", i, j)
		}
	}
	for i, token := range f.Tokens {
		for j, name := range token.Types {
			report(tracked.check(name, token.Types, check.Warning), "tokens[%d].types[%d]", i, j)
		}
	}
	for i, r := range f.Retention {
		report(tracked.check(r.Type, nil, check.Warning), "retention[%d].type", i)
	}
	return errors.Join(errs...)
}

// AddTracks lays tables from the command line over the file's, and checks the names of types again.
func (f *File) AddTracks(tracks []Track) error {
	for _, track := range tracks {
		if i := slices.IndexFunc(f.Track, track.Same); i >= 0 && track.IsPattern() {
			track.Exclude = slices.Concat(f.Track[i].Exclude, track.Exclude)
		}
		f.Track = append(slices.DeleteFunc(f.Track, track.Same), track)
	}
	return check.Failures(f.checkTypes())
}

// trackedNames finds a tracked type by its name, by its name in lower case, and by its table.
type trackedNames struct {
	types          map[string]bool
	folded, tables map[string]string
}

// check judges one name of a list. A list that also has the tracked type means both.
func (t trackedNames) check(name string, list []string, wrongCase func(string, ...any) error) error {
	if t.types[name] {
		return nil
	}
	meant, found := t.folded[strings.ToLower(name)]
	if found && !slices.Contains(list, meant) {
		return wrongCase("the tracked type is %q, and %q does not match it: case counts", meant, name)
	}
	meant, found = t.tables[name]
	if found && !slices.Contains(list, meant) {
		return check.Warning("%q is a table, whose events have the type %q", name, meant)
	}
	return nil
}
