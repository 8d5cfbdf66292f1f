package connectors

import (
	"fmt"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// producer appends to a feed that the binary serves.
type producer struct {
	t    *testing.T
	url  string
	db   *gorm.DB
	feed *feed.Feed
}

func newProducer(t *testing.T, url string) producer {
	db := dbtest.Open(t, url)
	return producer{t, url, db, feedkit.Open(t, db, feed.Config{})}
}

func (p producer) add(events ...feed.Event) {
	p.t.Helper()
	feedkit.Must(p.t, p.feed.Append(p.db, events...))
}

type replica struct {
	*testkit.Process
	grpc, http string
}

// serve starts a replica with a configuration, and waits until it serves.
func (p producer) serve(format string, args ...any) replica {
	p.t.Helper()
	r := replica{grpc: testkit.FreeAddr(p.t), http: testkit.FreeAddr(p.t)}
	file := testkit.WriteFile(p.t, "outfeed.yaml", fmt.Sprintf(format, args...))
	r.Process = testkit.Outfeed(p.t, "serve", "--config", file, "--db", p.url, "--grpc", r.grpc, "--http", r.http)
	r.WaitFor("msg=serving")
	return r
}
