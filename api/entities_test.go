package api_test

import (
	"context"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/feed"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func TestTrackedTypesOverGRPC(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		ctx, f := t.Context(), feedkit.Start(t, db)
		dbtest.Exec(t, db, `create table users (id int primary key, org text, name text)`,
			`insert into users values (1, 'a', 'x'), (2, 'b', 'y'), (3, 'a', 'z')`)
		for _, name := range []string{"user", "hidden"} {
			feedkit.Must(t, f.Track(ctx, "users", feed.Table{Type: name, Columns: []string{"name"}, Tenant: "org", NoBackfill: true}))
		}
		feedkit.Must(t, f.Backfill(ctx, "user", nil))
		scoped := outfeedv1.NewFeedServiceClient(feedkit.Serve(t, f, api.WithAuthorizer(func(context.Context, string) (api.Scope, error) {
			return api.Scope{Types: []string{"user", "order"}, Tenants: []string{"a"}}, nil
		})))

		var listed []string
		for req := (&outfeedv1.ListEntitiesRequest{EntityType: "user", PageSize: 1}); ; {
			page, err := scoped.ListEntities(ctx, req)
			feedkit.Must(t, err)
			for _, e := range page.GetEntities() {
				listed = append(listed, e.GetEntityId()+e.GetTenantId()+e.GetState().GetJson())
			}
			if req.PageToken = page.GetNextPageToken(); req.PageToken == "" {
				break
			}
		}
		if want := []string{`1a{"name":"x"}`, `3a{"name":"z"}`}; !slices.Equal(listed, want) {
			t.Errorf("listed %q, want %q", listed, want)
		}
		for req, want := range map[*outfeedv1.ListEntitiesRequest]codes.Code{
			{EntityType: "user", TenantIds: []string{"b"}}: codes.PermissionDenied,
			{EntityType: "hidden"}:                         codes.PermissionDenied,
			{EntityType: "order"}:                          codes.FailedPrecondition,
			{EntityType: "user", PageToken: "garbled"}:     codes.InvalidArgument,
		} {
			if _, err := scoped.ListEntities(ctx, req); status.Code(err) != want {
				t.Errorf("ListEntities(%v) = %v, want %v", req, err, want)
			}
		}

		described := func(name string, b *outfeedv1.Backfill) *outfeedv1.EntityType {
			return &outfeedv1.EntityType{Name: name, Tracking: &outfeedv1.Tracking{Columns: []string{"name"}, KeyColumns: []string{"id"}, Backfill: b}}
		}
		const finished, off = outfeedv1.BackfillStatus_BACKFILL_STATUS_FINISHED, outfeedv1.BackfillStatus_BACKFILL_STATUS_OFF
		for client, want := range map[outfeedv1.FeedServiceClient][]*outfeedv1.EntityType{
			scoped: {described("user", &outfeedv1.Backfill{Status: finished, FinishedAtId: 3})},
			outfeedv1.NewFeedServiceClient(feedkit.Serve(t, f)): {
				described("hidden", &outfeedv1.Backfill{Status: off}),
				described("user", &outfeedv1.Backfill{Status: finished, FinishedAtId: 3, RowsDone: 3}),
			},
		} {
			d, err := client.Describe(ctx, &outfeedv1.DescribeRequest{})
			for _, listed := range d.GetTypes() {
				if columns := listed.GetTracking().GetTable().GetColumns(); len(columns) == 0 || columns[0].GetName() != "name" {
					t.Errorf("the table of %s has the columns %v", listed.GetName(), columns)
				}
				listed.GetTracking().Table = nil
			}
			if err != nil || !slices.EqualFunc(d.GetTypes(), want, func(a, b *outfeedv1.EntityType) bool { return proto.Equal(a, b) }) {
				t.Errorf("Describe = %v, %v; want %v", d, err, want)
			}
		}
	})
}
