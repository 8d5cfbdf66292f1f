package table

import "slices"

// chooseKey returns the primary key. Without one it takes a unique index of NOT NULL columns: the one
// that is the key already, or else the first. An id shows its key, so the columns must be published.
func (c *catalog) chooseKey(def Definition) ([]string, error) {
	if len(c.key) > 0 {
		return c.key, nil
	}
	private := func(column string) bool {
		if len(def.Columns) == 0 {
			return LooksSecret(column)
		}
		return !slices.Contains(def.Columns, def.published(column))
	}
	usable := slices.DeleteFunc(slices.Clone(c.standIns), func(key []string) bool { return slices.ContainsFunc(key, private) })
	for _, key := range usable {
		if slices.Equal(mapped(key, def.published), def.Key) {
			return key, nil
		}
	}
	switch {
	case len(usable) > 0:
		return usable[0], nil
	case len(c.standIns) > 0:
		return nil, Problemf("table %q has no primary key, and its unique index on %q can stand in only if those columns are published", c, c.standIns[0])
	}
	return nil, Problemf("table %q has no primary key, nor a unique index of NOT NULL columns, which an entity's id is made from", c)
}

// keyPart is a column of an index, at a place that counts from 0.
type keyPart struct {
	place  int
	column string
}

func (p *keyPart) fields() []any { return []any{&p.place, &p.column} }

// groupKeys puts the keys with the fewest columns first.
func groupKeys(parts []keyPart) (keys [][]string) {
	for _, p := range parts {
		if p.place == 0 {
			keys = append(keys, nil)
		}
		last := len(keys) - 1
		keys[last] = append(keys[last], p.column)
	}
	slices.SortStableFunc(keys, func(a, b []string) int { return len(a) - len(b) })
	return keys
}
