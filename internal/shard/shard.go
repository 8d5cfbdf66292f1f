// Package shard divides entities among the shards of a group. Stored checkpoints depend on its hash.
package shard

import (
	"fmt"
	"hash/crc32"
)

// MaxCount is the most shards of one consumer.
const MaxCount = 256

// Shard is one of Count parts of all entities. The zero value is all of them.
type Shard struct {
	Index int `json:"index"`
	Count int `json:"count"`
}

// Hash is the CRC-32 of an entity's type, a zero byte and its id.
func Hash(entityType, entityID string) uint32 {
	return crc32.ChecksumIEEE([]byte(entityType + "\x00" + entityID))
}

// Of returns the one of count shards that a hash falls into.
func Of(hash uint32, count int) Shard { return Shard{Index: int(hash % uint32(count)), Count: count} }

// Has reports whether an entity is in the shard.
func (s Shard) Has(entityType, entityID string) bool {
	return s.Count <= 1 || Of(Hash(entityType, entityID), s.Count) == s
}

// Check refuses a shard that no consumer can have.
func (s Shard) Check() error {
	if s != (Shard{}) && (s.Index < 0 || s.Index >= s.Count || s.Count > MaxCount) {
		return fmt.Errorf("there is no shard %d of %d; use a count from 1 to %d, and an index from 0 to below it", s.Index, s.Count, MaxCount)
	}
	return nil
}

// String is as in "3/8".
func (s Shard) String() string { return fmt.Sprintf("%d/%d", s.Index, s.Count) }
