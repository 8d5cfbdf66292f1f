package bench

import (
	"fmt"
	"io"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

var must = feedkit.Must

// scale is OUTFEED_BENCH_SCALE. The published figures are for 1.
func scale() float64 {
	if s, err := strconv.ParseFloat(os.Getenv("OUTFEED_BENCH_SCALE"), 64); err == nil && s > 0 {
		return s
	}
	return 1
}

// scaled sizes a count.
func scaled(n int) int { return max(1, int(float64(n)*scale())) }

// scaledTime sizes the length of a timed run.
func scaledTime(d time.Duration) time.Duration {
	return max(d/4, time.Duration(float64(d)*min(1, scale())))
}

// history returns the URL of a feed with n thin events, which benchmarks share and must not change.
// One event in 10,000 is of type "rare", and the others of "user", "order" and "tenant". They have
// n/6 entities and 50 tenants, and are a millisecond apart, the last one an hour ago.
func history(b *testing.B, n int) string {
	b.Helper()
	server := os.Getenv("OUTFEED_TEST_POSTGRES")
	u, err := url.Parse(server)
	if err != nil || server == "" {
		b.Fatal("run the benchmarks with make bench, or set OUTFEED_TEST_POSTGRES")
	}
	name := fmt.Sprintf("outfeed_bench_%d", n)
	u.Path = name
	admin := dbtest.Open(b, server)
	var ready bool
	must(b, admin.Raw(`select exists (select from pg_database where datname = ? and shobj_description(oid, 'pg_database') = 'ready')`, name).Scan(&ready).Error)
	if ready {
		return u.String()
	}
	dbtest.Exec(b, admin, "drop database if exists "+name+" with (force)", "create database "+name)
	db := dbtest.Open(b, u.String())
	f := feedkit.Open(b, db, feed.Config{})
	dbtest.Exec(b, db, fmt.Sprintf(`insert into outfeed.events (id, time, high_time, entity_type, entity_id, event_type, tenant_id)
		select n, t, t, case when n %% 10000 = 0 then 'rare' else (array['user', 'order', 'tenant'])[n %% 3 + 1] end,
		       n %% %[2]d, 'updated', 'tenant-' || n %% %[2]d %% 50
		from generate_series(1, %[1]d) n, lateral (select now() - interval '1 hour' - (%[1]d - n) * interval '1 ms' as t) at`, n, max(1, n/6)),
		"vacuum (freeze, analyze) outfeed.events")
	must(b, f.NewEpoch(b.Context()))
	dbtest.Exec(b, admin, "comment on database "+name+" is 'ready'", "checkpoint")
	return u.String()
}

// server is `outfeed serve` as a process of its own.
type server struct {
	*testkit.Process
	grpc, http string
}

func serve(b *testing.B, url string, args ...string) server {
	b.Helper()
	s := server{grpc: testkit.FreeAddr(b), http: testkit.FreeAddr(b)}
	s.Process = testkit.Outfeed(b, append([]string{"serve", "--db", url, "--grpc", s.grpc, "--http", s.http}, args...)...)
	testkit.Eventually(b, "the server to be ready", func() bool { return testkit.Ready(s.http) })
	return s
}

var highWater = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// peakMB returns the most memory that a process has had resident, or 0 if it has ended.
func peakMB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := highWater.FindSubmatch(status)
	if match == nil {
		return 0
	}
	kB, _ := strconv.ParseFloat(string(match[1]), 64)
	return kB * 1024 / 1e6
}

// rate runs work, which handles n things, and returns how many it handled per second.
func rate(n int, work func()) float64 {
	began := time.Now()
	work()
	return float64(n) / time.Since(began).Seconds()
}

// alternate takes each measurement in turn for some rounds, so that drift affects all alike, and
// returns their medians.
func alternate(rounds int, measurements ...func() float64) []float64 {
	samples := make([][]float64, len(measurements))
	for range rounds {
		for i, measure := range measurements {
			samples[i] = append(samples[i], measure())
		}
	}
	medians := make([]float64, len(samples))
	for i := range samples {
		medians[i] = median(samples[i])
	}
	return medians
}

func median(samples []float64) float64 {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

// copyRate is the reference for every replay: the events per second at which PostgreSQL itself sends
// the six columns of a thin event to a client that discards them.
func copyRate(b *testing.B, url string, n int) float64 {
	b.Helper()
	conn, err := pgconn.Connect(b.Context(), url)
	must(b, err)
	defer func() { _ = conn.Close(b.Context()) }()
	return rate(n, func() {
		tag, err := conn.CopyTo(b.Context(), io.Discard, "copy outfeed.events (id, entity_type, entity_id, event_type, tenant_id, time) to stdout binary")
		if err != nil || tag.RowsAffected() != int64(n) {
			b.Fatalf("copied %d rows: %v", tag.RowsAffected(), err)
		}
	})
}

// widePool opens a database with a pool that keeps a connection for each of many writers.
func widePool(b *testing.B, url string) *gorm.DB {
	b.Helper()
	db := dbtest.Open(b, url)
	pool, err := db.DB()
	must(b, err)
	pool.SetMaxOpenConns(32)
	pool.SetMaxIdleConns(32)
	return db
}
