package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/outfeed/outfeed/internal/changes"
	"github.com/outfeed/outfeed/internal/erased"
	"github.com/outfeed/outfeed/internal/eventjson"
)

// Limits on an appended event, in bytes.
const (
	MaxNameBytes     = 255 // entity type, event type, tenant and content type
	MaxEntityIDBytes = 1024
	MaxPayloadBytes  = 2 << 20
	MaxMetadataBytes = 64 << 10 // as JSON
)

// ErrInvalidEvent is wrapped by every refusal of an event.
var ErrInvalidEvent = errors.New("invalid event")

// Event is feed.Event, where the fields are described.
type Event struct {
	ID, TransactionID int64
	Time              time.Time

	EntityType, EntityID, Type, TenantID string

	Payload     []byte
	ContentType string
	Metadata    map[string]string
	Changed     []string
	Previous    json.RawMessage
	Erased      bool
}

// Validate returns the error that Append would refuse the event with. It names the field.
func (e *Event) Validate() error {
	err := errors.Join(
		checkText("EntityType", e.EntityType, MaxNameBytes, true),
		checkText("EntityID", e.EntityID, MaxEntityIDBytes, true),
		checkText("Type", e.Type, MaxNameBytes, true),
		checkText("TenantID", e.TenantID, MaxNameBytes, false),
		checkText("ContentType", e.ContentType, MaxNameBytes, false),
		checkSize("Payload", len(e.Payload), MaxPayloadBytes),
	)
	if e.EntityType == "*" {
		return fmt.Errorf(`%w: EntityType is "*", which stands for every type`, ErrInvalidEvent)
	}
	if err != nil || len(e.Metadata) == 0 {
		return err
	}
	return checkMetadata("Metadata", "a Metadata key", "a Metadata value", e.Metadata)
}

func checkMetadata(field, aKey, aValue string, metadata map[string]string) error {
	most := 2 // bytes of JSON, in which an escape takes up to six
	for key, value := range metadata {
		if err := checkText(aKey, key, MaxMetadataBytes, false); err != nil {
			return err
		}
		if err := checkText(aValue, value, MaxMetadataBytes, false); err != nil {
			return fmt.Errorf("%w (key %.64q)", err, key)
		}
		most += 6 * (1 + len(key) + len(value))
	}
	if most <= MaxMetadataBytes {
		return nil
	}
	return checkSize(field, len(encodeMetadata(metadata)), MaxMetadataBytes)
}

func checkText(field, text string, most int, required bool) error {
	switch {
	case required && text == "":
		return fmt.Errorf("%w: %s is empty", ErrInvalidEvent, field)
	case !utf8.ValidString(text):
		return fmt.Errorf("%w: %s is not valid UTF-8", ErrInvalidEvent, field)
	case strings.ContainsRune(text, 0):
		return fmt.Errorf("%w: %s contains NUL", ErrInvalidEvent, field)
	}
	return checkSize(field, len(text), most)
}

func checkSize(field string, size, most int) error {
	if size > most {
		return fmt.Errorf("%w: %s has %d bytes; the limit is %d", ErrInvalidEvent, field, size, most)
	}
	return nil
}

// Size estimates the bytes that the event takes in a message. It never falls short.
func (e *Event) Size() int {
	size := 64 + len(e.EntityType) + len(e.EntityID) + len(e.Type) + len(e.TenantID) + len(e.ContentType) + len(e.Payload) + len(e.Previous)
	for _, column := range e.Changed {
		size += 4 + len(column)
	}
	if e.Metadata == nil { // even an empty range has a cost that shows in a replay's profile
		return size
	}
	for key, value := range e.Metadata {
		size += 12 + len(key) + len(value)
	}
	return size
}

// encodeMetadata returns the stored form, which is empty for none.
func encodeMetadata(metadata map[string]string) string {
	if len(metadata) == 0 {
		return ""
	}
	text, _ := json.Marshal(metadata) // strings always encode
	return string(text)
}

// setMetadata takes the metadata column, which also holds the changes, or the mark of erasure.
func (e *Event) setMetadata(text []byte) {
	e.Erased = string(text) == erased.Metadata
	if e.Erased || len(text) == 0 {
		return
	}
	c, rest := changes.Cut(text)
	e.Changed = c.Changed
	e.Previous = c.Previous
	e.Metadata = decodeMetadata(rest)
}

// decodeMetadata reads the stored form. Only a hand-written insert can store something else than an
// object of strings. Its numbers and booleans become text. Anything else is passed on whole under one key,
// so that it neither stops the feed nor is lost.
func decodeMetadata(text []byte) map[string]string {
	if len(text) == 0 {
		return nil
	}
	var metadata map[string]string
	if json.Unmarshal(text, &metadata) == nil {
		return metadata
	}
	var scalars eventjson.Metadata
	if json.Unmarshal(text, &scalars) == nil {
		return scalars
	}
	return map[string]string{"outfeed.raw": strings.ToValidUTF8(string(text), "\uFFFD")}
}
