package dbtest

import "testing"

// StartStockServer is StartServer for measurements. Its cluster is as initdb makes one, with fsync on, and
// with the usual sizes of buffers and of WAL files.
func StartStockServer(t testing.TB, settings ...string) *Server {
	t.Helper()
	s := newServer(t, append([]string{"fsync=on", "shared_buffers=128MB"}, settings...))
	run(t, unprivileged(t, binary(t, "initdb"), "-D", s.data(), "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale"))
	s.Start()
	return s
}
