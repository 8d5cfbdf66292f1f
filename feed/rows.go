package feed

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/state/table"
	"github.com/outfeed/outfeed/store"
)

// RowScope says which rows of tracked tables to read, and in which form.
type RowScope = store.RowScope

// Shape is the form of a tracked type's exact rows.
type Shape = store.Shape

// Rows is what some entities of one type are. The message of that name in feed_service.proto describes its form.
type Rows struct {
	Type       string
	Lines      []byte
	Gone       []string
	Unreadable []table.Unreadable
	// Fill is set on the pages of a table.
	Fill *Fill
}

// Fill is how far a table has been read.
type Fill struct {
	// Token resumes after the page.
	Token string
	Done  bool
}

// RowQuery asks for exact rows of a tracked type.
type RowQuery struct {
	Type string
	// Tenants keeps only these tenants' entities, unless it is empty.
	Tenants []string
	Format  table.Format
	// IDs asks for up to 1000 entities. Without any, the query asks for the page after PageToken.
	IDs       []string
	PageToken string
}

// RowPage is the answer to a RowQuery.
type RowPage struct {
	Shape Shape
	Rows  Rows
	// Answered counts the ids that Rows answers, from the first on.
	Answered int
}

// Shapes returns by name those of the types that are tracked, or without any of all, as a reader of these
// tenants gets them in the database's own text.
func (f *Feed) Shapes(ctx context.Context, types, tenants []string) ([]Shape, error) {
	scope := RowScope{Types: types, Tenants: tenants, Format: table.Format{Database: f.db.Name()}}
	if err := checkRowScope(scope); err != nil {
		return nil, err
	}
	return shared(ctx, f.reads, func(ctx context.Context) ([]Shape, error) { return f.store.Shapes(ctx, scope) })
}

func checkRowScope(s RowScope) error {
	return errors.Join(checkFilter(Filter{Types: s.Types, Tenants: s.Tenants}), checkList("JSON columns", s.Format.JSONColumns, 2*maxFilterValues))
}

// ReadRows reads about 1 MiB of a tracked type's rows, as SubscribeRows sends them. Other types get ErrNotTracked.
func (f *Feed) ReadRows(ctx context.Context, q RowQuery) (page RowPage, err error) {
	scope := RowScope{Types: []string{q.Type}, Tenants: q.Tenants, Format: q.Format}
	if err := errors.Join(checkType(q.Type), checkRowScope(scope), checkList("entity ids", q.IDs, maxPageEntities)); err != nil {
		return page, err
	}
	reader := f.store.RowReader(scope)
	reader.Unsettled = true
	err = f.readPatiently(ctx, func(ctx context.Context) error {
		_, shapes, err := reader.Survey(ctx)
		switch {
		case err != nil:
			return err
		case len(shapes) == 0:
			return fault.ErrNotTracked.New("%q has no table to read", q.Type)
		case len(q.IDs) > 0:
			page, err = lookUpRows(ctx, reader, shapes[0], q.IDs)
			return err
		}
		_, pages, err := readFill(ctx, reader, shapes[0], q.PageToken)
		if err == nil {
			page = RowPage{Shape: shapes[0], Rows: pages[0]}
		}
		return err
	}, store.ErrReshaped)
	return page, err
}

func lookUpRows(ctx context.Context, reader *store.RowReader, shape Shape, ids []string) (RowPage, error) {
	var distinct []string
	for _, id := range ids {
		if !slices.Contains(distinct, id) {
			distinct = append(distinct, id)
		}
	}
	pieces, err := reader.Lookup(ctx, shape.Type, distinct)
	if err != nil {
		return RowPage{}, err
	}
	page := RowPage{Shape: shape, Rows: rowsOf(shape.Type, pieces[0]), Answered: len(ids)}
	if n := pieces[0].Answered; n < len(distinct) {
		page.Answered = slices.Index(ids, distinct[n])
	}
	return page, nil
}

// readFill returns at least one page of those after a token.
func readFill(ctx context.Context, reader *store.RowReader, shape Shape, token string) (store.Instant, []Rows, error) {
	after, ok := readFillToken(shape, token)
	if !ok {
		return store.Instant{}, nil, errPageToken
	}
	at, pieces, done, err := reader.Page(ctx, shape.Type, after)
	if errors.Is(err, table.ErrPosition) {
		err = errPageToken
	}
	pages := make([]Rows, len(pieces))
	for i, piece := range pieces {
		pages[i] = rowsOf(shape.Type, piece)
		pages[i].Fill = &Fill{Token: fillToken(shape, piece.Position), Done: done && i == len(pieces)-1}
	}
	return at, pages, err
}

func rowsOf(entityType string, piece table.Rows) Rows {
	return Rows{Type: entityType, Lines: piece.Lines, Gone: piece.Gone, Unreadable: piece.Unreadable}
}

// rowsPatience is a variable for the tests' sake.
var rowsPatience = readTimeout

// readPatiently runs a RowReader's read within the share of the pool for state. While a table is locked
// or unsettled, or the error is one of also, it waits outside that share and tries again. In the end it
// fails, so that the caller learns why.
func (f *Feed) readPatiently(ctx context.Context, read func(context.Context) error, also ...error) error {
	transient := append([]error{table.ErrLocked, store.ErrUnsettled}, also...)
	began := time.Now()
	for wait := firstLockPause; ; wait = min(2*wait, lastLockPause) {
		obstacle, err := shared(ctx, f.stateReads, func(ctx context.Context) (obstacle, err error) {
			err = read(ctx)
			if slices.ContainsFunc(transient, func(target error) bool { return errors.Is(err, target) }) {
				return err, nil
			}
			return nil, err
		})
		if obstacle == nil {
			return err
		}
		if errors.Is(obstacle, store.ErrUnsettled) {
			f.checkDue.Store(true)
		}
		if time.Since(began) > rowsPatience {
			return fault.ErrUnavailable.New("rows cannot be read: %v", obstacle)
		}
		if pace.Sleep(ctx, wait) != nil {
			return context.Cause(ctx)
		}
	}
}
