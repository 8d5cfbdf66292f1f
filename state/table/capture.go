package table

import (
	"crypto/sha256"
	"encoding/hex"
)

// CaptureSuffix follows the feed's schema in the names of a type's triggers and of their function. A type's
// own name may be too long for that.
func CaptureSuffix(entityType string) string {
	sum := sha256.Sum256([]byte(entityType))
	return "_" + hex.EncodeToString(sum[:8])
}
