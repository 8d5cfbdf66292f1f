// Package ids does arithmetic on event ids, which skip ahead so that a restored database reuses none.
package ids

// Skip is a range of ids that this history never hands out: those above After and below Next.
type Skip struct {
	// After is the head at the time of the skip.
	After int64
	// Next is the id that follows After. No event may have it yet.
	Next int64
}

func (s Skip) size() int64 { return s.Next - s.After - 1 }

// Skips holds a history's skipped ranges, lowest first. Without any, ids are their own ranks.
type Skips []Skip

// Find returns the range that id lies in.
func (skips Skips) Find(id int64) (Skip, bool) {
	for _, s := range skips {
		if s.After < id && id < s.Next {
			return s, true
		}
	}
	return Skip{}, false
}

// Settle returns the highest position up to id that is not skipped. The same events follow both.
func (skips Skips) Settle(id int64) int64 {
	if s, skipped := skips.Find(id); skipped {
		return s.After
	}
	return id
}

// Rank counts the ids up to id that are not skipped.
func (skips Skips) Rank(id int64) int64 {
	rank := id
	for _, s := range skips {
		if id <= s.After {
			break
		}
		rank -= min(id-s.After, s.size())
	}
	return rank
}

// At returns the id that has a rank.
func (skips Skips) At(rank int64) int64 {
	id := rank
	for _, s := range skips {
		if id <= s.After {
			break
		}
		id += s.size()
	}
	return id
}

// Count counts the ids above after and up to until that are not skipped. It is negative if until is the lower.
func (skips Skips) Count(after, until int64) int64 { return skips.Rank(until) - skips.Rank(after) }

// Advance returns the nth id above after that is not skipped.
func (skips Skips) Advance(after, n int64) int64 { return skips.At(skips.Rank(after) + n) }
