package feed

import "context"

// HoldStateReads takes the whole share of the pool in which tracked tables are read, until release is called.
func HoldStateReads(f *Feed) (release func()) {
	n := int64(f.config.ReplayConnections)
	_ = f.stateReads.Acquire(context.Background(), n)
	return func() { f.stateReads.Release(n) }
}

// Vouched returns the highest id that a cursor depends on.
func Vouched(text string) int64 {
	c, _ := parseCursor(text)
	return c.vouched
}
