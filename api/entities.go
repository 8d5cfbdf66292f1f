package api

import (
	"context"
	"slices"

	"github.com/outfeed/outfeed/feed"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
)

func (s feedService) ListEntities(ctx context.Context, req *outfeedv1.ListEntitiesRequest) (*outfeedv1.ListEntitiesResponse, error) {
	return unary(ctx, s.gate, func(a access) (*outfeedv1.ListEntitiesResponse, error) {
		page, err := a.entities(ctx, feed.EntityQuery{
			Type: req.GetEntityType(), Tenants: req.GetTenantIds(), PageSize: int(req.GetPageSize()), PageToken: req.GetPageToken(),
		})
		if err != nil {
			return nil, err
		}
		response := &outfeedv1.ListEntitiesResponse{NextPageToken: page.NextPageToken}
		for _, e := range page.Entities {
			response.Entities = append(response.Entities, &outfeedv1.Entity{EntityId: e.ID, TenantId: e.TenantID, State: stateMessage(e.State)})
		}
		return response, nil
	})
}

// trackingMessage returns nil if the type is not tracked.
func trackingMessage(d feed.Description, shapes []feed.Shape, entityType string) *outfeedv1.Tracking {
	t, tracked := d.Tracked[entityType]
	i := slices.IndexFunc(shapes, func(s feed.Shape) bool { return s.Type == entityType })
	if !tracked || i < 0 {
		return nil
	}
	backfill := &outfeedv1.Backfill{RowsDone: t.Backfill.Rows, FinishedAtId: t.Backfill.FinishedAt}
	switch t.Backfill.Status {
	case feed.BackfillOff:
		backfill.Status = outfeedv1.BackfillStatus_BACKFILL_STATUS_OFF
	case feed.BackfillRunning:
		backfill.Status = outfeedv1.BackfillStatus_BACKFILL_STATUS_RUNNING
	case feed.BackfillFinished:
		backfill.Status = outfeedv1.BackfillStatus_BACKFILL_STATUS_FINISHED
	}
	return &outfeedv1.Tracking{Columns: t.Columns, KeyColumns: t.Key, TextKeyColumns: t.TextKey, Backfill: backfill, Table: tableMessage(shapes[i])}
}
