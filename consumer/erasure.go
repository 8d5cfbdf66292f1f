package consumer

import (
	"context"
	"fmt"
	"slices"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/check"
	"github.com/outfeed/outfeed/internal/erased"
)

// IsErasure reports whether this is the event of type "erased" that erasure appends for an entity. It asks
// its readers to drop what they hold of the entity's earlier events.
func (e *Event) IsErasure() bool { return e.Erased && e.Type == erased.EventType }

// subscribedTypes adds erasures to the event types, where there may be dead letters to drop.
func (c *Config) subscribedTypes() []string {
	types := c.EventTypes
	if !c.picksEvents() || len(types) >= check.MaxTypes || c.DeadLetters == nil || slices.Contains(types, erased.EventType) {
		return types
	}
	if len(types) == 0 {
		types = []string{"updated"} // which is all that Changed selects
	}
	return append(slices.Clip(types), erased.EventType)
}

// picksEvents says that the filter leaves out erasures, unless it names them.
func (c *Config) picksEvents() bool { return len(c.EventTypes)+len(c.Changed) > 0 }

// hides says that an event is not for the sink.
func (c *Config) hides(e Event) bool {
	if e.Type != erased.EventType || slices.Contains(c.EventTypes, erased.EventType) {
		return false
	}
	return c.picksEvents() || c.OmitErasures && e.IsErasure()
}

// heedErasures drops the dead letters of the entities that are erased, and returns the events for the sink.
func (s *session) heedErasures(ctx context.Context, events []Event) ([]Event, error) {
	hidden := false
	for i := range events {
		e := &events[i]
		if e.Type != erased.EventType {
			continue
		}
		hidden = hidden || s.cfg.hides(*e)
		if !e.IsErasure() || s.cfg.DeadLetters == nil {
			continue
		}
		if err := s.cfg.DeadLetters.dropErased(ctx, s.cfg.Name, e); err != nil {
			return nil, fmt.Errorf("dropping the dead letters of an erased entity: %w", err)
		}
	}
	if hidden {
		events = slices.DeleteFunc(slices.Clone(events), s.cfg.hides)
	}
	return events, nil
}

func (s *Store) dropErased(ctx context.Context, name string, e *Event) error {
	_, err := s.change(ctx, lettersTable, func(db *gorm.DB) *gorm.DB {
		return deleteLetters(db.Where("consumer = ? and entity_type = ? and entity_id = ? and tenant_id = ? and event_id < ?",
			name, e.EntityType, e.EntityID, e.TenantID, e.ID))
	})
	return err
}
