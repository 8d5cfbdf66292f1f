// Package eventuous holds what the two Eventuous Connector contracts have in common.
package eventuous

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/outfeed/outfeed/consumer"
)

// Event is an event in the terms of both contracts.
type Event struct {
	ID, Stream string
	Payload    *structpb.Struct
	Metadata   map[string]string
}

// Map converts e. Its error blames e.
func Map(e consumer.Event) (Event, error) {
	payload, err := payload(e)
	if err != nil {
		return Event{}, consumer.Blame(e, err)
	}
	metadata := make(map[string]string, len(e.Metadata)+4)
	maps.Copy(metadata, e.Metadata)
	metadata["entityType"], metadata["entityId"], metadata["tenantId"] = e.EntityType, e.EntityID, e.TenantID
	metadata["time"] = e.Time.UTC().Format(time.RFC3339Nano)
	return Event{ID: ID(e), Stream: e.EntityType + "-" + e.EntityID, Payload: payload, Metadata: metadata}, nil
}

// ID returns the eventId of e: a version 8 UUID, as receivers written for Eventuous may parse it. Its
// first 48 bits are the lowest of the event's id. The rest is a hash that covers the whole id, tells
// apart the events of different feeds, and leaves out the type, which a rename changes.
// Receivers store it: never change it.
func ID(e consumer.Event) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d\x00%d\x00%s\x00%s\x00%s", e.ID, e.Time.UnixMicro(), e.EntityType, e.EntityID, e.TenantID))
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], uint64(e.ID)<<16)
	copy(id[6:], sum[:])
	id[6], id[8] = 0x80|id[6]&0x0f, 0x80|id[8]&0x3f
	h := hex.EncodeToString(id[:])
	return h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:]
}
