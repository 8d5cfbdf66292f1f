package consumer

import (
	"encoding/json"
	"fmt"
)

// On returns a handler for the events of one entity type and event type, which passes over all others. It
// decodes their JSON payload into a P. One that does not decode fails its event, as an error from handle
// does. An event that is [Event.Erased] comes with the zero P.
//
// C is whatever the sink's handler takes first: a *gorm.DB for gormsink, and a context for effectsink.
func On[C, P any](entityType, eventType string, handle func(c C, e Event, payload P) error) func(C, Event) error {
	return func(c C, e Event) error {
		if e.EntityType != entityType || e.Type != eventType {
			return nil
		}
		var payload P
		if e.Erased {
			return handle(c, e, payload)
		}
		if err := json.Unmarshal(e.Payload, &payload); err != nil {
			return fmt.Errorf("decoding a payload of %d bytes as %T: %w", len(e.Payload), payload, err)
		}
		return handle(c, e, payload)
	}
}

// Handlers returns a handler that gives each event to all of these in turn, and stops at the first error.
func Handlers[C any](handlers ...func(C, Event) error) func(C, Event) error {
	return func(c C, e Event) error {
		for _, handle := range handlers {
			if err := handle(c, e); err != nil {
				return err
			}
		}
		return nil
	}
}
