package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/tests/dbtest"
)

// keyedTables are those of pgbench's that have a primary key.
var keyedTables = []string{"pgbench_accounts", "pgbench_branches", "pgbench_tellers"}

// bank is a database with pgbench's tables, and an empty one in another cluster for their copy.
type bank struct {
	b                  *testing.B
	sourceURL, copyURL string
	source, copy       *gorm.DB
}

func newBank(b *testing.B, source, target *dbtest.Server, accounts int) *bank {
	k := &bank{b: b, sourceURL: source.NewDatabase()}
	k.source = dbtest.Open(b, k.sourceURL)
	dbtest.Tool(b, "pgbench", "--initialize", "--quiet", "--scale", strconv.Itoa(1+(accounts-1)/100_000), k.sourceURL)
	dbtest.Exec(b, k.source, fmt.Sprintf("delete from pgbench_accounts where aid > %d", accounts))
	k.newCopy(target)
	return k
}

func (k *bank) newCopy(target *dbtest.Server) {
	k.copyURL = target.NewDatabase()
	k.copy = dbtest.Open(k.b, k.copyURL)
	k.settle()
}

// serve starts a server that tracks the keyed tables.
func (k *bank) serve() server {
	var tracks []string
	for _, name := range keyedTables {
		tracks = append(tracks, "--track", name)
	}
	return serve(k.b, k.sourceURL, tracks...)
}

// settle keeps what one measurement has left to do out of the next.
func (k *bank) settle() {
	for _, db := range []*gorm.DB{k.source, k.copy} {
		dbtest.Exec(k.b, db, "vacuum analyze", "checkpoint")
	}
}

// await polls for longer than a test would.
func (k *bank) await(what string, done func() bool) {
	k.b.Helper()
	for began := time.Now(); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > 10*time.Minute {
			k.b.Fatalf("timed out waiting for %s", what)
		}
	}
}

func (k *bank) ask(db *gorm.DB, query string) (answer string) {
	k.b.Helper()
	must(k.b, db.Raw(query).Scan(&answer).Error)
	return answer
}

func (k *bank) awaitSame(query string) {
	k.b.Helper()
	want := k.ask(k.source, query)
	k.await("the copy to answer "+query, func() bool { return k.ask(k.copy, query) == want })
}

// check fails unless the copy comes to have every row as the source has it.
func (k *bank) check() {
	k.b.Helper()
	k.awaitSame("select string_agg(t::text, '' order by bid) from pgbench_branches t")
	for _, name := range keyedTables {
		query := "select count(*) || ' ' || sum(hashtextextended(t::text, 0)) from " + name + " t"
		if k.ask(k.copy, query) != k.ask(k.source, query) {
			k.b.Fatalf("the copy of %s differs", name)
		}
	}
}

func seconds(work func()) float64 { return 1 / rate(1, work) }

var pgbenchRate = regexp.MustCompile(`tps = ([0-9.]+)`)

// run returns the transactions a second of pgbench's own script, with 8 clients.
func (k *bank) run(length time.Duration, args ...string) float64 {
	args = append(args, "--no-vacuum", "--client=8", "--jobs=2", "--protocol=prepared", "--time", strconv.Itoa(int(scaledTime(length).Seconds())), k.sourceURL)
	out := dbtest.Tool(k.b, "pgbench", args...)
	match := pgbenchRate.FindStringSubmatch(out)
	if match == nil {
		k.b.Fatalf("pgbench printed %s", out)
	}
	perSecond, err := strconv.ParseFloat(match[1], 64)
	must(k.b, err)
	return perSecond
}

// throughput also returns how many seconds the copy was behind at the end.
func (k *bank) throughput() (perSecond, behind float64) {
	k.settle()
	perSecond = k.run(20 * time.Second)
	behind = seconds(func() { k.awaitSame("select string_agg(t::text, '' order by bid) from pgbench_branches t") })
	return perSecond, behind
}

// delay returns the median milliseconds from a commit until the copy has it, at 500 transactions a second.
func (k *bank) delay() float64 {
	k.settle()
	ctx, stop := context.WithCancel(k.b.Context())
	defer stop()
	var delays []float64
	var probes errgroup.Group
	probes.Go(func() error {
		// The random pause keeps the probes out of step with the copy's commits.
		random := rand.New(rand.NewPCG(1, 2))
		for n := 0; ctx.Err() == nil; n++ {
			time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
			delay, err := k.probe(ctx, strconv.Itoa(n))
			if err != nil {
				return err
			}
			if ctx.Err() == nil {
				delays = append(delays, delay.Seconds()*1000)
			}
		}
		return nil
	})
	k.run(10*time.Second, "--rate=500")
	stop()
	must(k.b, probes.Wait())
	if len(delays) == 0 {
		k.b.Fatal("no probe reached the copy")
	}
	return median(delays)
}

func (k *bank) probe(ctx context.Context, mark string) (time.Duration, error) {
	err := k.source.Exec("update pgbench_branches set filler = ? where bid = 1", mark).Error
	committed := time.Now()
	for arrived := false; err == nil && !arrived && ctx.Err() == nil; {
		time.Sleep(2 * time.Millisecond)
		err = k.copy.Raw("select exists (select from pgbench_branches where bid = 1 and filler = ?)", mark).Scan(&arrived).Error
	}
	return time.Since(committed), err
}

// updateAll returns the seconds from the start of an update of every account until the copy has it. Both
// kinds of copy commit it whole, which check confirms.
func (k *bank) updateAll() float64 {
	k.settle()
	defer k.check()
	return seconds(func() {
		dbtest.Exec(k.b, k.source, "update pgbench_accounts set abalance = abalance + 1")
		k.awaitSame("select abalance::text from pgbench_accounts order by aid desc limit 1")
	})
}
