package feed

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/state"
	"github.com/outfeed/outfeed/state/table"
)

const (
	maxPageEntities = 1000
	// A page ends with the entity that reaches this, which keeps it under 4 MiB.
	entityPageBytes = 1 << 20
)

// EntityQuery asks for a page of a tracked type's current entities.
type EntityQuery struct {
	Type string
	// Tenants keeps only these tenants' entities, unless it is empty.
	Tenants []string
	// PageSize is 1000 by default and at most.
	PageSize int
	// PageToken is the previous page's NextPageToken, or empty for the first page.
	PageToken string
}

// Entity is a row of a tracked table.
type Entity struct {
	ID, TenantID string
	// State is found, too large or unreadable.
	State state.State
}

// EntityPage is an answer of Entities. It can be short, even empty, without being the last.
type EntityPage struct {
	Entities []Entity
	// NextPageToken is empty after the last page.
	NextPageToken string
}

// Entities reads a tracked table in the order of its primary key, without the rows that are soft-deleted or
// outside its Where. Each page is read at a moment of its own: a row that exists throughout is returned exactly
// once. The state is the table's, even if Resolve has named another source. Other types get ErrNotTracked.
func (f *Feed) Entities(ctx context.Context, q EntityQuery) (EntityPage, error) {
	if err := errors.Join(checkType(q.Type), checkFilter(Filter{Tenants: q.Tenants})); err != nil {
		return EntityPage{}, err
	}
	if q.PageSize < 0 {
		return EntityPage{}, fault.ErrInvalid.New("the page size is %d; it must not be negative", q.PageSize)
	}
	t, err := f.trackedTable(ctx, q.Type, math.MaxInt64)
	if err != nil {
		return EntityPage{}, fault.Wrap(ctx, err)
	}
	if t == nil {
		return EntityPage{}, fault.ErrNotTracked.New("%q has no table to list", q.Type)
	}
	after, ok := readEntityToken(t, q.PageToken)
	if !ok {
		return EntityPage{}, errPageToken
	}
	var page EntityPage
	log := f.log.With("type", q.Type)
	err = f.readTable(ctx, q.Type, func(ctx context.Context) error {
		rows, more, err := t.Read(ctx, f.pool, table.Page{
			After: after, Tenants: q.Tenants, MaxState: state.MaxBytes,
			Rows: min(cmp.Or(q.PageSize, maxPageEntities), maxPageEntities), Bytes: entityPageBytes,
		})
		if errors.Is(err, table.ErrPosition) {
			return errPageToken
		}
		for _, row := range rows {
			s := row.Entity(ctx, log).State()
			page.Entities = append(page.Entities, Entity{ID: row.ID, TenantID: row.Tenant, State: s})
		}
		if more {
			page.NextPageToken = entityToken(t, rows[len(rows)-1].Position)
		}
		return err
	})
	return page, err
}
