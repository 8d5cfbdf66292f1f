package consumer

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrOtherPurpose means that the consumer's checkpoint, or its sink's target, is that of a consumer with
// another filter or target. Nothing was delivered.
var ErrOtherPurpose = errors.New("conflicting purposes")

// purpose is what a checkpoint is for. Equal purposes have equal fields.
type purpose struct {
	// filter is a selection as JSON.
	filter string
	target string
}

// selection is a consumer's filter. Its JSON form is stored.
type selection struct {
	Types      []string `json:"types,omitempty"`
	EventTypes []string `json:"event_types,omitempty"`
	Tenants    []string `json:"tenants,omitempty"`
	Entities   []string `json:"entities,omitempty"`
	Changed    []string `json:"changed,omitempty"`
}

func purposeOf(cfg *Config, target string) purpose {
	set := func(values []string) []string { return slices.Compact(slices.Sorted(slices.Values(values))) }
	s := selection{Types: set(cfg.Types), EventTypes: set(cfg.EventTypes), Tenants: set(cfg.Tenants), Entities: set(cfg.Entities)}
	s.Changed = set(cfg.Changed)
	if slices.Contains(s.Types, "*") {
		s.Types = nil
	}
	filter, _ := json.Marshal(s) // strings cannot fail
	return purpose{filter: string(filter), target: target}
}

func (p purpose) selection() (s selection) {
	_ = json.Unmarshal([]byte(p.filter), &s) // purposeOf wrote it
	return s
}

// configure gives a Config this filter.
func (s selection) configure(cfg *Config) {
	cfg.Types, cfg.EventTypes, cfg.Tenants, cfg.Entities = s.Types, s.EventTypes, s.Tenants, s.Entities
	cfg.Changed = s.Changed
}

// continues says that a sink with this purpose can go on from the checkpoint of an earlier one.
func (p purpose) continues(earlier purpose) bool {
	now, was := p.selection().Types, earlier.selection().Types
	shared := len(now) == 0 || len(was) == 0 || slices.ContainsFunc(now, func(name string) bool { return slices.Contains(was, name) })
	return shared && p.target == earlier.target
}

func (p purpose) String() string {
	s := p.selection()
	parts := []string{"all types"}
	if len(s.Types) > 0 {
		parts[0] = fmt.Sprintf("types %.64q", s.Types)
	}
	add := func(name string, values []string) {
		if len(values) > 0 {
			parts = append(parts, fmt.Sprintf("%s %.64q", name, values))
		}
	}
	add("event types", s.EventTypes)
	add("changed columns", s.Changed)
	add("tenants", s.Tenants)
	add("entities", s.Entities)
	if p.target != "" {
		parts = append(parts, "into "+p.target)
	}
	return strings.Join(parts, ", ")
}
