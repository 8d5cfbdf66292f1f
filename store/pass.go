package store

import "context"

// Tip is where the feed stood at one moment.
type Tip struct {
	// Feed is the random identity that the feed got with its first epoch.
	Feed int64
	// Epoch is the current epoch's token, or 0 if no pass has run since the server changed or the file was rewound.
	Epoch int64
	// Head is the highest id handed out.
	Head int64
	// Stamp is the latest time of any event up to Head, in Unix microseconds.
	Stamp int64
	// Prunes, Erasures and Tracks rise with the changes that outdate what a reader holds in memory.
	Prunes, Erasures, Tracks int64

	snapshot string
}

// Sweeping returns the tip in a form that makes the next pass search all waiting rows, not only those
// of transactions that ended since. That finds rows which were copied in with foreign transaction ids.
func (t Tip) Sweeping() Tip {
	t.snapshot = ""
	return t
}

// Pass gives an id to every event that committed before the call, and returns the new tip. last is the
// result of the caller's previous pass, or zero. Any number of processes may run passes at once, and
// one that finds nothing writes nothing. On SQLite, where events have ids at once, it writes only to
// begin an epoch.
func (s *Store) Pass(ctx context.Context, last Tip) (Tip, error) {
	tip, _, err := s.log.pass(ctx, last, false)
	return tip, err
}

// PassAndPeek is Pass, and spares a reader at the head a round trip: it also returns the first events
// after last.Head, as many as are cheap to bring along, which may be none.
func (s *Store) PassAndPeek(ctx context.Context, last Tip) (Tip, []Event, error) {
	return s.log.pass(ctx, last, true)
}
