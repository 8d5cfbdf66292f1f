package api

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/outfeed/outfeed/feed"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/state/table"
)

func (s feedService) SubscribeRows(req *outfeedv1.SubscribeRowsRequest, stream grpc.ServerStreamingServer[outfeedv1.SubscribeRowsResponse]) error {
	ctx := stream.Context()
	return s.gate.serveRPC(ctx, func(a access) error {
		sub := feed.RowSubscription{
			Scope:     feed.RowScope{Types: req.GetEntityTypes(), Tenants: req.GetTenantIds(), Format: formatOf(req.GetFormat())},
			Cursor:    req.GetCursor(),
			Held:      map[string]feed.Held{},
			Heartbeat: time.Duration(req.GetHeartbeatMillis()) * time.Millisecond,
		}
		for _, held := range req.GetHeld() {
			fill := feed.Fill{Token: held.GetFill().GetToken(), Done: held.GetFill().GetDone()}
			sub.Held[held.GetEntityType()] = feed.Held{Generation: held.GetGeneration(), Fill: fill}
		}
		listed := a.connection(peerAddress(ctx), feed.Filter{Types: sub.Scope.Types, Tenants: sub.Scope.Tenants})
		defer s.clients.noteStream(listed)()
		return a.subscribeRowsListed(ctx, listed, sub, func(b feed.RowBatch) error { return stream.Send(rowBatchMessage(b)) })
	})
}

func (s feedService) ReadRows(ctx context.Context, req *outfeedv1.ReadRowsRequest) (*outfeedv1.ReadRowsResponse, error) {
	return unary(ctx, s.gate, func(a access) (*outfeedv1.ReadRowsResponse, error) {
		page, err := a.readRows(ctx, feed.RowQuery{
			Type: req.GetEntityType(), Tenants: req.GetTenantIds(), Format: formatOf(req.GetFormat()),
			IDs: req.GetEntityIds(), PageToken: req.GetPageToken(),
		})
		if err != nil {
			return nil, err
		}
		return &outfeedv1.ReadRowsResponse{Table: tableMessage(page.Shape), Rows: rowsMessage(page.Rows), Answered: int32(page.Answered)}, nil
	})
}

func formatOf(format *outfeedv1.RowFormat) table.Format {
	return table.Format{Database: format.GetDatabase(), JSONColumns: format.GetJsonColumns()}
}

func rowBatchMessage(b feed.RowBatch) *outfeedv1.SubscribeRowsResponse {
	response := &outfeedv1.SubscribeRowsResponse{EndedTypes: b.Ended, Cursor: b.Cursor, Position: b.Position, Head: b.Head, Skips: skipMessages(b.Skips)}
	for _, begun := range b.Begun {
		message := tableMessage(begun.Shape)
		message.EstimatedRows = begun.EstimatedRows
		response.Tables = append(response.Tables, message)
	}
	for _, rows := range b.Rows {
		response.Rows = append(response.Rows, rowsMessage(rows))
	}
	if !b.Cut.IsZero() {
		response.Cut = timestamppb.New(b.Cut)
	}
	return response
}

func tableMessage(shape feed.Shape) *outfeedv1.Table {
	message := &outfeedv1.Table{EntityType: shape.Type, Generation: shape.Generation, Database: shape.Database, KeyColumns: shape.Key}
	for _, field := range shape.Fields {
		column := &outfeedv1.Column{Name: field.Name, Json: field.JSON}
		for _, t := range field.Types {
			column.Types = append(column.Types, &outfeedv1.ColumnType{Schema: t.Schema, Name: t.Name, Array: t.Array, Modifier: t.Modifier})
		}
		message.Columns = append(message.Columns, column)
	}
	return message
}

func rowsMessage(rows feed.Rows) *outfeedv1.Rows {
	message := &outfeedv1.Rows{EntityType: rows.Type, Lines: rows.Lines, GoneIds: rows.Gone}
	for _, row := range rows.Unreadable {
		message.Unreadable = append(message.Unreadable, &outfeedv1.UnreadableRow{EntityId: row.ID, Reason: row.Reason})
	}
	if rows.Fill != nil {
		message.Fill = &outfeedv1.FillProgress{Token: rows.Fill.Token, Done: rows.Fill.Done}
	}
	return message
}
