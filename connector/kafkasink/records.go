package kafkasink

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/erased"
)

// keyEscaper keeps the colon of a key unambiguous.
var keyEscaper = strings.NewReplacer("%", "%25", ":", "%3A")

// record is a Kafka record, and the event that it is for.
type record struct {
	kgo.Record
	event *consumer.Event
}

// route is where the events of an entity type go.
type route struct{ topic, keyPrefix string }

func (s *Sink) records(events []consumer.Event) []record {
	records := make([]record, 0, len(events))
	routes := map[string]route{}
	// The records share two buffers.
	lines := consumer.AppendJSONLines(make([]byte, 0, 256*len(events)), events)
	keys := make([]byte, 0, 32*len(events))
	for i := range events {
		e := &events[i]
		to, known := routes[e.EntityType]
		if !known {
			to = route{s.cfg.topicOf(e.EntityType), keyEscaper.Replace(e.EntityType) + ":"}
			routes[e.EntityType] = to
		}
		start := len(keys)
		keys = append(keys, to.keyPrefix...)
		keys = append(keys, e.EntityID...)
		key := slices.Clip(keys[start:])
		var value []byte
		value, lines, _ = bytes.Cut(lines, []byte{'\n'})
		records = append(records, record{kgo.Record{Topic: to.topic, Key: key, Value: value}, e})
		if s.cfg.Tombstones && s.gone(e) {
			records = append(records, record{kgo.Record{Topic: to.topic, Key: key}, e})
		}
	}
	return records
}

// gone goes by the entity's state if that tells, and otherwise by the event's type.
func (s *Sink) gone(e *consumer.Event) bool {
	switch e.State.Status {
	case consumer.StateGone:
		return true
	case consumer.StateFound, consumer.StateTooLarge, consumer.StateUnreadable:
		return false
	}
	// An erasure mostly follows a deletion, and its record would bring the key back for good.
	return s.hasType(e, "deleted") || e.Erased && s.hasType(e, erased.EventType)
}

// hasType takes the feed's own name for an event type.
func (s *Sink) hasType(e *consumer.Event, name string) bool {
	return e.Type == cmp.Or(s.rename[e.EntityType+"."+name], s.rename[name], name)
}
