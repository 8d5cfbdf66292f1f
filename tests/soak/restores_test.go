package soak

import "github.com/outfeed/outfeed/tests/dbtest"

// backup is a copy of the database at one moment.
type backup struct {
	events  int64                 // how many the writers had committed
	restore func() *dbtest.Server // returns a server that holds the copy
}

func (w *world) laggingStandby() backup {
	events := w.writers.events.Load()
	standby := w.server.Standby()
	standby.Promote()
	return backup{events, func() *dbtest.Server { return standby }}
}

func (w *world) dump() backup {
	events := w.writers.events.Load()
	script := dbtest.Tool(w.t, "pg_dump", w.server.URL)
	return backup{events, func() *dbtest.Server {
		restored := dbtest.StartServer(w.t)
		dbtest.Psql(w.t, restored.URL, script)
		return restored
	}}
}

func (w *world) coldCopy() backup {
	events := w.writers.events.Load()
	files := w.server.ColdCopy()
	return backup{events, func() *dbtest.Server {
		w.server.PutBack(files)
		return w.server
	}}
}

// restoreTwice loses two histories that both go on from one backup.
func (w *world) restoreTwice(b backup) {
	w.restore(b)
	b.events = w.restored
	w.restore(b)
}

// restore lets the readers get ahead of a backup, and then puts that in the server's place.
//
// The SSE client comes back at once. The subscribeEvents client stays away until the new history is longer
// than the lost one, when its id would be that of another event if ids were reused.
func (w *world) restore(b backup) {
	w.linger()
	last := w.writers.mark(plain)
	for _, r := range []*reader{w.plain, w.sse} {
		w.live = append(w.live, probe{"an event before a restore, at " + r.name, r.awaits(last)})
	}
	w.plain.stop()
	w.losses++
	w.moveTo(b.restore)
	lost := w.restored - b.events
	if !within(func() bool { return w.writers.events.Load() > w.restored+lost }) {
		w.t.Error("the writers do not go on after a restore")
	}
	w.plain.resume()
}

// moveWhole restores a dump that lacks nothing.
func (w *world) moveWhole() {
	w.moveTo(func() *dbtest.Server { return w.dump().restore() })
}

// moveTo takes everybody off the server, and leads them to the one that next returns.
func (w *world) moveTo(next func() *dbtest.Server) {
	w.compareMigrated("before a restore") // which repairs every copy, and would hide a missed migration
	w.writers.gate.Lock()
	defer w.writers.gate.Unlock()
	w.front.Refuse(true)
	w.server.Restart() // ends what was under way
	w.closeEra()
	old := w.server
	w.server = next()
	if old != w.server {
		old.Stop()
	}
	w.front.Retarget(w.server.Addr)
	w.front.Refuse(false)
	w.writers.era++
	w.restored = w.writers.events.Load()
}
