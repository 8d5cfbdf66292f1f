package gormsink_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/gormsink"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/sinkkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// A test that has these variables is the consumer's process. It halts once it has written that line.
const databaseVariable, lineVariable = "GORMSINK_TEST_DATABASE", "GORMSINK_TEST_LAST_LINE"

func consumeUntilKilled(t *testing.T, url, lastLine string) {
	p := sinkkit.NewProducerOn(t, dbtest.Open(t, url))
	sink := gormsink.New(p.DB, func(tx *gorm.DB, e consumer.Event) error {
		err := addLine(tx, e)
		if e.EntityID == lastLine {
			fmt.Println("halted")
			<-t.Context().Done()
		}
		return err
	})
	sink.MaxBatch = 2
	p.Run(lines, sink)
	<-t.Context().Done()
}

func TestAReaderNeverSeesPartOfAnOrderAcrossKills(t *testing.T) {
	if url := os.Getenv(databaseVariable); url != "" {
		consumeUntilKilled(t, url, os.Getenv(lineVariable))
	}
	t.Parallel()
	url := dbtest.PostgresURL(t)
	s := newShopAt(t, url)
	const perOrder = 5
	for _, name := range []string{"a", "b", "c", "d"} {
		s.order(name, perOrder, 100_000) // each takes several responses
	}
	count := func() (n int) {
		if err := s.DB.Raw("select count(*) from lines").Scan(&n).Error; err != nil || n%perOrder != 0 {
			t.Errorf("a reader saw %d lines (%v)", n, err)
		}
		return n
	}
	var reader sync.WaitGroup
	defer reader.Wait()
	done := make(chan struct{})
	defer close(done)
	reader.Go(func() {
		for !t.Failed() {
			select {
			case <-done:
				return
			default:
				count()
			}
		}
	})

	for orders, lastLine := range []string{"a3", "b4", "c2"} {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run", "^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), databaseVariable+"="+url, lineVariable+"="+lastLine)
		process := testkit.Start(t, cmd)
		process.WaitFor("halted")
		process.Kill()
		if n := count(); n != orders*perOrder {
			t.Fatalf("killed at line %s, it had committed %d lines", lastLine, n)
		}
		dbtest.Exec(t, s.DB, "delete from outfeed.sink_leases") // or the next would wait for its end
	}
	sink := gormsink.New(s.DB, addLine)
	sink.MaxBatch = 2
	s.Run(lines, sink).AwaitCheckpoint(4 * 2 * perOrder)
	s.expectCommits(perOrder, perOrder, perOrder, perOrder)
}

func TestATransactionOfTooManyBytesGoesInParts(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	const mebibyte = 1 << 20
	s.order("a", 68, mebibyte)
	s.order("b", 3, mebibyte)
	running := s.Run(lines, gormsink.New(s.DB, addLine))
	running.AwaitCheckpoint(2 * (68 + 3))

	var commits []int
	must(t, s.DB.Raw("select count(*) from lines group by xid order by min(id)").Scan(&commits).Error)
	atTheBound := len(commits) >= 3 && commits[0] >= 64 && commits[0] <= 66
	if !atTheBound || commits[len(commits)-1] != 3 || strings.Count(running.Log.String(), "too large to apply whole") != 1 {
		t.Errorf("the commits wrote %v lines", commits)
	}
}
