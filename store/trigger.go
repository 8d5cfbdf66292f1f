package store

import "github.com/outfeed/outfeed/state/table"

// inspection compares a type's triggers with those that it should have.
type inspection struct {
	// lost names a trigger that is missing or disabled, so that changes go unrecorded.
	lost string
	// behind says that the host has added a partition or changed its owner, or on SQLite has a trigger between ours and the write.
	behind bool
	// install is the DDL that makes the triggers right, and empty if they are.
	install []string
}

// captureName starts the names of a type's triggers.
func (s *Store) captureName(entityType string) string {
	return s.db.Schema + table.CaptureSuffix(entityType)
}
