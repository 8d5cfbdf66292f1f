package consumer

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/internal/dial"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// keyringAge is how long a description serves for entities that exist.
const keyringAge = 5 * time.Second

// keyring knows the key columns of a producer's tracked types, for one subscription.
type keyring struct {
	tracked map[string]*pb.Tracking
	// untyped says that the producer does not tell which key columns are text.
	untyped bool
	// The description holds for the events up to head.
	head int64
	at   time.Time
}

// fill sets the State.Key of each event whose type is tracked.
func (k *keyring) fill(ctx context.Context, conn grpc.ClientConnInterface, events []Event) error {
	if slices.ContainsFunc(events, k.outdatedBy) {
		description, err := pb.NewFeedServiceClient(conn).Describe(ctx, &pb.DescribeRequest{}, dial.LargeAnswers)
		if err != nil {
			return fmt.Errorf("asking for the key columns: %w", err)
		}
		*k = keyring{tracked: map[string]*pb.Tracking{}, untyped: description.GetFeedId() == 0, head: description.GetHead(), at: time.Now()}
		for _, t := range description.GetTypes() {
			k.tracked[t.GetName()] = t.GetTracking()
		}
	}
	for i, e := range events {
		tracking := k.tracked[e.EntityType]
		if tracking == nil {
			continue
		}
		if k.untyped && len(tracking.GetKeyColumns()) == 1 && json.Valid([]byte(e.EntityID)) {
			return oldProducer(fmt.Sprintf("say whether the key of type %q is text", e.EntityType))
		}
		events[i].State.Key = keyOf(tracking, e.EntityID)
	}
	return nil
}

// outdatedBy allows no delay for an entity that is gone, of which the key is all that is left.
func (k *keyring) outdatedBy(e Event) bool {
	return e.ID > k.head && (e.State.Status == StateGone || time.Since(k.at) > keyringAge)
}

// keyOf returns the key columns in an entity's id, as a JSON object.
func keyOf(tracking *pb.Tracking, id string) json.RawMessage {
	columns := tracking.GetKeyColumns()
	var values []json.RawMessage
	switch {
	case len(columns) > 1:
		if json.Unmarshal([]byte(id), &values) != nil || len(values) != len(columns) {
			values = make([]json.RawMessage, len(columns))
		}
	case json.Valid([]byte(id)) && len(tracking.GetTextKeyColumns()) == 0:
		values = append(values, []byte(id))
	default:
		text, _ := json.Marshal(id) // a string always encodes
		values = append(values, text)
	}
	object := make(map[string]json.RawMessage, len(columns))
	for i, column := range columns {
		object[column] = values[i]
	}
	key, _ := json.Marshal(object) // each value is valid JSON, or nil for null
	return key
}
