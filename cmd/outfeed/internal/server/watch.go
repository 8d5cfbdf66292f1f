package server

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const watchEvery = 500 * time.Millisecond

// Changes tells when to read a configuration again: on SIGHUP, and when its file has changed.
type Changes struct {
	path    string
	hangups chan os.Signal
	// read is the file as it was before the last reading, or nil if there was none to be found.
	read os.FileInfo
}

// Watch must come before the file's first reading, so that no change falls between the two. path may be
// empty. From now until Close, SIGHUP does not end the process.
func Watch(path string) *Changes {
	c := &Changes{path: path, hangups: make(chan os.Signal, 1)}
	c.read = c.stat()
	signal.Notify(c.hangups, syscall.SIGHUP)
	return c
}

// Close gives SIGHUP back.
func (c *Changes) Close() { signal.Stop(c.hangups) }

// wait returns false when ctx ends. A file counts as changed once it has looked the same twice, since an
// editor may be halfway through writing it.
func (c *Changes) wait(ctx context.Context) bool {
	ticks := time.NewTicker(watchEvery)
	defer ticks.Stop()
	for last := c.read; ; {
		select {
		case <-ctx.Done():
			return false
		case <-c.hangups:
			c.read = c.stat()
			return true
		case <-ticks.C:
		}
		now := c.stat()
		if !sameFile(now, c.read) && sameFile(now, last) {
			c.read = now
			return true
		}
		last = now
	}
}

// stat follows links, which Kubernetes swaps. A pipe cannot be read again, so it counts as no file.
func (c *Changes) stat() os.FileInfo {
	info, err := os.Stat(c.path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	return info
}

func sameFile(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
