package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/migrations"
	"github.com/outfeed/outfeed/state/table"
)

// Preview works out the DDL that tracking would run. It changes nothing, and needs no feed in the database.
type Preview struct {
	s *Store
	// current says that the feed's tables are at this program's version, so that they can be read.
	current bool
	// tracks holds the stored types. It is empty unless the tables are current.
	tracks []Track
	// Warnings are those of the patterns.
	Warnings []PatternWarning

	named  []Track
	script strings.Builder
}

// NewPreview begins with an empty script.
func NewPreview(ctx context.Context, db *gorm.DB, schema string) (*Preview, error) {
	s, err := connect(ctx, db, schema)
	if err != nil {
		return nil, err
	}
	missing, err := migrations.Feed.Pending(ctx, db, schema)
	p := &Preview{s: s, current: missing == ""}
	if err == nil && p.current {
		p.tracks, err = s.Tracks(ctx)
	}
	return p, err
}

// Script has a transaction for each type whose triggers would change.
func (p *Preview) Script() string { return p.script.String() }

// errPreviewed rolls back a transaction.
var errPreviewed = errors.New("previewed")

// Install adds what Store.Install would run. On PostgreSQL, only a feed's own function can compile a where, in
// a transaction that may write. Without those, the script has a remark in place of the type's triggers.
func (p *Preview) Install(ctx context.Context, want Track, def table.Definition) error {
	asAsked := func(ctx context.Context, q sqldb.Querier, stored Track, now fingerprint) (_ Track, err error) {
		want.Table, err = p.s.resolve(ctx, q, stored, now, def)
		return want, err
	}
	var planned plan
	makePlan := func(tx sqldb.Querier) (err error) {
		planned, err = p.plan(ctx, tx, want.Type, asAsked)
		return err
	}
	filtered := def.Where != ""
	uncompiled := func() bool { return filtered && len(want.Table.Where.SQL) == 0 }
	err := p.s.db.Snapshot(ctx, makePlan)
	switch {
	case err != nil && filtered && !p.current && !errors.Is(err, table.ErrInvalid):
		def.Where = ""
		err = p.s.db.Snapshot(ctx, makePlan)
	case err == nil && uncompiled():
		err = p.s.db.Write(ctx, func(tx sqldb.Querier) error { return cmp.Or(makePlan(tx), errPreviewed) })
	}
	if err != nil && !errors.Is(err, errPreviewed) {
		return err
	}
	p.named = append(p.named, want)
	if uncompiled() {
		const remark = "\n-- Type %q has a where. To see its triggers, run `outfeed migrate`, and this again with a role that may write.\n"
		fmt.Fprintf(&p.script, remark, want.Type)
		return nil
	}
	p.addPlan(planned)
	return nil
}

func (p *Preview) plan(ctx context.Context, q sqldb.Querier, entityType string, want wanted) (plan, error) {
	if p.current {
		return p.s.plan(ctx, q, entityType, want)
	}
	return p.s.planWithoutFeed(ctx, q, want)
}

func (p *Preview) addPlan(planned plan) {
	if len(planned.install) > 0 {
		p.add(planned.want, p.s.tracks().statements(planned))
	}
}

func (s *Store) planWithoutFeed(ctx context.Context, q sqldb.Querier, want wanted) (p plan, err error) {
	p.want, err = want(ctx, q, Track{}, fingerprint{})
	if err == nil {
		p.inspection, err = s.tracks().inspect(ctx, q, p.want, true)
	}
	return p, err
}

func (p *Preview) add(t Track, statements []string) {
	fmt.Fprintf(&p.script, "\n-- Type %q, on table %q.\nbegin;\n%s;\ncommit;\n", t.Type, t.Table, strings.Join(statements, ";\n"))
}

// Patterns adds what FollowPatterns would run with these patterns. Call it after Install.
func (p *Preview) Patterns(ctx context.Context, list []Pattern) error {
	return p.s.db.Snapshot(ctx, func(tx sqldb.Querier) error {
		v, err := p.match(ctx, tx, list)
		if err != nil {
			return err
		}
		for _, entityType := range slices.Sorted(maps.Keys(v.holders)) {
			t, owned := v.owned[v.holders[entityType]]
			if owned && t.Type == entityType && !v.chosen(t.Table.Asked()) {
				p.add(t, p.s.tracks().uninstall(t))
			}
		}
		for _, c := range v.choices {
			planned, err := p.plan(ctx, tx, c.track.Type, func(ctx context.Context, q sqldb.Querier, stored Track, _ fingerprint) (Track, error) {
				return p.s.describeChoice(ctx, q, c, stored)
			})
			switch {
			case errors.Is(err, table.ErrInvalid):
				v.warn(c.track.Pattern, c.name(), "is skipped: %v", err)
			case err != nil:
				return err
			default:
				p.addPlan(planned)
			}
		}
		p.Warnings = v.warnings
		return nil
	})
}

func (p *Preview) match(ctx context.Context, q sqldb.Querier, list []Pattern) (v matching, err error) {
	var patterns Patterns
	patterns.List = list
	patterns.Schemas, err = p.s.patternSchemas(ctx, q, list)
	if err != nil {
		return v, err
	}
	replaced := func(t Track) bool {
		return slices.ContainsFunc(p.named, func(n Track) bool { return n.Type == t.Type })
	}
	v, err = p.s.newMatching(ctx, q, patterns, slices.DeleteFunc(slices.Clone(p.tracks), replaced))
	if err != nil {
		return v, err
	}
	for _, t := range p.named {
		v.listed[t.Table.Current()] = true
		v.holders[t.Type] = t.Table.Asked()
	}
	seen := []string{"[]"}
	if p.current {
		seen, err = sqldb.Column[string](ctx, q, p.s.db.Q(`select coalesce(max(tables), '[]') from outfeed.patterns`))
	}
	if err == nil {
		_, err = p.s.judgeTables(ctx, q, v, seen[0])
	}
	return v, err
}
