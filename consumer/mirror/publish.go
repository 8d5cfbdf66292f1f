package mirror

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// rejecter is told of rows that the table cannot take, and returns nil if the others may go on without them.
// With a nil one, the first such row fails the transaction and is not named, which is much faster.
type rejecter func(ctx context.Context, tx sqldb.Querier, rejected []rejection) error

// publisher writes pages to a table in one transaction.
type publisher struct {
	*layout
	tx     sqldb.Querier
	reject rejecter
	// triggers are the user's, which may change what is written.
	triggers []string
}

// captureFunction is in the names of the triggers by which a feed tracks the table. They change no row.
var captureFunction = regexp.MustCompile(`_[0-9a-f]{16}(_|$)`)

func (l *layout) publisher(ctx context.Context, tx sqldb.Querier, reject rejecter) (*publisher, error) {
	p := &publisher{layout: l, tx: tx, reject: reject}
	triggers, err := l.db.triggers(ctx, tx, l.tableName)
	for _, g := range triggers {
		if !captureFunction.MatchString(g.function) {
			p.triggers = append(p.triggers, g.name)
		}
	}
	return p, err
}

// plain says that pages can go to the database as they are.
func (p *publisher) plain() bool { return p.native && p.reject == nil && len(p.triggers) == 0 }

// insert writes a page of a fill to a table that has none of its rows.
func (l *layout) insert(ctx context.Context, tx sqldb.Querier, page *pb.Rows, reject rejecter) error {
	p, err := l.publisher(ctx, tx, reject)
	if err != nil {
		return err
	}
	if p.plain() && len(page.GetUnreadable()) == 0 {
		done, err := l.db.bulkInsert(ctx, tx, l, page)
		if done || err != nil {
			return err
		}
	}
	c, rejected := l.decode(page, everyID)
	return p.store(ctx, c, rejected)
}

// publishFew writes the last word on each entity in some pages, all at once.
func (l *layout) publishFew(ctx context.Context, tx sqldb.Querier, few []*pb.Rows, reject rejecter) error {
	p, err := l.publisher(ctx, tx, reject)
	if err != nil {
		return err
	}
	last, err := lastWords(pagesOf(few...))
	if err != nil {
		return err
	}
	var all changes
	var rejected []rejection
	for n, page := range few {
		c, unfit := l.decode(page, last.in(n))
		all.found = append(all.found, c.found...)
		all.gone = append(all.gone, c.gone...)
		rejected = append(rejected, unfit...)
	}
	return p.store(ctx, all, rejected)
}

// publish writes any number of pages. If they are whole, it deletes the rows that they do not have.
func (l *layout) publish(ctx context.Context, tx sqldb.Querier, all pages, marks unseen, whole bool, reject rejecter) error {
	p, err := l.publisher(ctx, tx, reject)
	if err != nil {
		return err
	}
	if whole {
		// Release 0.1 kept them between transactions.
		if err := marks.clear(ctx, tx); err != nil {
			return err
		}
	}
	if p.plain() {
		done, err := l.db.bulkMerge(ctx, tx, l, all, whole)
		if done || err != nil {
			return err
		}
	}
	var last lastPages
	if reject != nil || len(p.triggers) > 0 || l.db.keepsVersions() {
		last, err = lastWords(all)
	}
	if err == nil && whole {
		whole, err = marks.markAll(ctx, tx)
	}
	if err != nil {
		return err
	}
	n := 0
	for page, err := range all {
		if err != nil {
			return err
		}
		c, rejected := l.decode(page, last.in(n))
		n++
		if err := p.store(ctx, c, rejected); err != nil {
			return err
		}
		if !whole {
			continue
		}
		// A row that the table rejects has not vanished.
		met := slices.Concat(c.found, l.keyRows(idsOfRejected(rejected)))
		if err := p.each(ctx, met, func(rows []row) error { return marks.forget(ctx, tx, rows) }, nil); err != nil {
			return err
		}
	}
	if whole {
		return marks.remove(ctx, tx)
	}
	return nil
}

func idsOfRejected(rejected []rejection) (ids []string) {
	for _, r := range rejected {
		ids = append(ids, r.id)
	}
	return ids
}

// lastPages has the number of the last page that changes each entity.
type lastPages map[string]int

// lastWords leaves out the pages of a fill, which come first and have each entity once.
func lastWords(all pages) (lastPages, error) {
	last, n := lastPages{}, 0
	for page, err := range all {
		if err != nil {
			return nil, err
		}
		if page.GetFill() == nil {
			for _, id := range idsOf(page) {
				last[strings.Clone(id)] = n
			}
		}
		n++
	}
	return last, nil
}

// in is true of the entities that no page after the nth changes.
func (l lastPages) in(n int) func(id string) bool {
	return func(id string) bool { return l[id] <= n }
}

// store writes changes, of which rejected are left out already.
func (p *publisher) store(ctx context.Context, c changes, rejected []rejection) error {
	if p.reject == nil {
		if len(rejected) > 0 {
			return rejected[0]
		}
		return p.writeChecked(ctx, c)
	}
	if err := p.reject(ctx, p.tx, rejected); err != nil {
		return err
	}
	failed := func(r row, err error) error { return p.reject(ctx, p.tx, []rejection{p.layout.reject(r.id, err)}) }
	err := p.each(ctx, c.gone, func(rows []row) error { return p.writeChecked(ctx, changes{gone: rows}) }, func(r row, err error) error {
		if p.cannotHold(ctx, p.tx, r) {
			return nil
		}
		return failed(r, err)
	})
	if err != nil {
		return err
	}
	return p.each(ctx, c.found, func(rows []row) error { return p.writeChecked(ctx, changes{found: rows}) }, failed)
}

// each is sift where rejections are expected.
func (p *publisher) each(ctx context.Context, rows []row, do func([]row) error, failed func(row, error) error) error {
	if p.reject == nil {
		return do(rows)
	}
	return p.db.sift(ctx, p.tx, rows, do, failed)
}

// writeChecked stops the mirror if a trigger leaves the table with other rows than it was given.
func (p *publisher) writeChecked(ctx context.Context, c changes) error {
	if err := p.write(ctx, p.tx, changes{gone: c.gone}); err != nil {
		return err
	}
	if len(p.triggers) > 0 {
		kept, err := p.compare(ctx, p.tx, c.gone, true)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(kept, func(o outcome) bool { return o.rowKey.Valid }); i >= 0 {
			return p.blameTriggers(kept[i].row, "was not deleted")
		}
	}
	if err := p.write(ctx, p.tx, changes{found: c.found}); err != nil || len(p.triggers) == 0 {
		return err
	}
	written, err := p.compare(ctx, p.tx, c.found, true)
	for _, o := range written {
		switch {
		case !o.rowKey.Valid:
			return p.blameTriggers(o.row, "was not inserted")
		case len(o.differing) > 0:
			return p.blameTriggers(o.row, fmt.Sprintf("has other values in %q than were written", o.differing))
		}
	}
	return err
}

func (p *publisher) blameTriggers(r row, what string) error {
	return refusef("row %.100q of table %q %s, which one of the triggers %q has caused; drop it", r.id, p.target, what, p.triggers)
}

// cannotHold says that the table's key is unable to hold a row's, so that there is no such row.
func (t *target) cannotHold(ctx context.Context, tx sqldb.Querier, r row) bool {
	return t.db.rejected(t.db.attempt(ctx, tx, func() error {
		for in := range t.inputs([]row{r}, false) {
			if _, err := tx.ExecContext(ctx, "select "+join(in.values)+" from "+in.from, in.args...); err != nil {
				return err
			}
		}
		return nil
	}))
}
