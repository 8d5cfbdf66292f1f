package dbtest

import (
	"os"
	"path/filepath"
)

// ColdCopy stops the server, copies its files and starts it again. It returns the copy, for [Server.PutBack].
func (s *Server) ColdCopy() string {
	s.t.Helper()
	s.Stop()
	backup := filepath.Join(scratch(s.t), "data")
	run(s.t, unprivileged(s.t, "cp", "-Rp", s.data(), backup))
	s.Start()
	return backup
}

// PutBack stops the server, replaces its files with a cold copy and starts it again. Nothing in the
// server tells that from a restart.
func (s *Server) PutBack(backup string) {
	s.t.Helper()
	s.Stop()
	if err := os.RemoveAll(s.data()); err != nil {
		s.t.Fatal(err)
	}
	run(s.t, unprivileged(s.t, "cp", "-Rp", backup, s.data()))
	s.Start()
}
