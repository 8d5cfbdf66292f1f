package bench

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/copytext"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// handler is what a bank's changes reach, each with its row.
type handler interface {
	count() int
	// delay returns the median milliseconds of the rows that were stamped since the last call.
	delay() float64
}

// stampScript writes the time into a row, as the last thing before its commit.
const stampScript = `\set aid random(1, %d)
update pgbench_accounts set filler = 'stamp ' || (extract(epoch from clock_timestamp()) * 1000000)::bigint where aid = :aid;
`

func (k *bank) rows() int {
	n, err := strconv.Atoi(k.ask(k.source, "select (select count(*) from pgbench_accounts) + (select count(*) from pgbench_tellers) + count(*) from pgbench_branches"))
	must(k.b, err)
	return n
}

// handlerDelay is at 500 transactions a second. It leaves no stamp behind, for a later run to take for its own.
func (k *bank) handlerDelay(h handler) float64 {
	k.await("a first change", func() bool {
		before := h.count()
		dbtest.Exec(k.b, k.source, "update pgbench_branches set bbalance = bbalance + 1 where bid = 1")
		time.Sleep(time.Second)
		return h.count() > before
	})
	script := testkit.WriteFile(k.b, "stamp.sql", fmt.Sprintf(stampScript, scaled(1_000_000)))
	var delay float64
	for range 2 { // the first warms up
		k.run(6*time.Second, "--rate=500", "--file", script)
		time.Sleep(time.Second)
		delay = h.delay()
	}
	dbtest.Exec(k.b, k.source, "update pgbench_accounts set filler = '' where filler like 'stamp %'")
	return delay
}

// handlerThroughput is pgbench's rate. The time that the handler then needs to catch up counts too.
func (k *bank) handlerThroughput(h handler) float64 {
	k.settle()
	dbtest.Exec(k.b, k.source, "truncate pgbench_history")
	time.Sleep(time.Second)
	before := h.count()
	var done int
	took := seconds(func() {
		k.run(20 * time.Second)
		var err error
		done, err = strconv.Atoi(k.ask(k.source, "select count(*) from pgbench_history where delta <> 0"))
		must(k.b, err)
		k.await("every change", func() bool { return h.count()-before >= 3*done })
	})
	return float64(done) / took
}

// debezium is a JVM that runs debezium/Handler.java.
type debezium struct {
	*testkit.Process
	b       *testing.B
	orders  io.Writer
	answers *bufio.Reader
}

func startDebezium(b *testing.B) *debezium {
	launcher, err := filepath.EvalSymlinks(testkit.Program(b, "debezium"))
	must(b, err)
	classes := b.TempDir()
	path := classes + string(os.PathListSeparator) + filepath.Join(launcher, "../../lib/*")
	testkit.Start(b, exec.Command(testkit.Program(b, "javac"), "-proc:none", "-cp", path, "-d", classes, "debezium/Handler.java")).Output()
	cmd := exec.Command(testkit.Program(b, "java"), "-Xmx512m", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", path, "Handler")
	orders, err := cmd.StdinPipe()
	must(b, err)
	answers, err := cmd.StdoutPipe()
	must(b, err)
	return &debezium{Process: testkit.Start(b, cmd), b: b, orders: orders, answers: bufio.NewReader(answers)}
}

func (d *debezium) ask(order string) (answer int) {
	_, err := fmt.Fprintln(d.orders, order)
	must(d.b, err)
	_, err = fmt.Fscanln(d.answers, &answer)
	must(d.b, err)
	return answer
}

func (d *debezium) count() int     { return d.ask("count") }
func (d *debezium) delay() float64 { return float64(d.ask("delay")) / 1000 }

// follow starts an engine with a new slot, and with Debezium's defaults for all that is not in settings.
func (d *debezium) follow(k *bank, settings string) (stop func()) {
	u, err := url.Parse(k.sourceURL)
	must(d.b, err)
	d.ask("start " + testkit.WriteFile(d.b, "engine.properties", fmt.Sprintf(`name=bank
topic.prefix=bank
connector.class=io.debezium.connector.postgresql.PostgresConnector
plugin.name=pgoutput
offset.storage.file.filename=%s
database.hostname=%s
database.port=%s
database.user=%s
database.dbname=%s
table.include.list=public.%s
publication.autocreate.mode=filtered
slot.name=bank_%s
slot.drop.on.stop=true
%s`, filepath.Join(d.b.TempDir(), "offsets"), u.Hostname(), u.Port(), u.User.Username(), u.Path[1:],
		strings.Join(keyedTables, ",public."), strings.ToLower(rand.Text()), settings)))
	return func() { d.ask("stop") }
}

// stampReader is Handler.java as a sink.
type stampReader struct {
	counter
	mu     sync.Mutex
	delays []float64
	at     consumer.Checkpoint
}

func (r *stampReader) Load(context.Context, string) (consumer.Checkpoint, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.at, nil
}

func (r *stampReader) Apply(ctx context.Context, batch consumer.Batch) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range batch.Events {
		state := &batch.Events[i].State
		if state.Status != consumer.StateFound {
			r.b.Errorf("the state of event %d is %s", batch.Events[i].ID, state.Status)
		}
		_, rest, stamped := bytes.Cut(state.JSON, []byte(`"stamp `))
		if stamped {
			micros, _, _ := bytes.Cut(rest, []byte(" "))
			at, err := strconv.ParseInt(string(micros), 10, 64)
			if err != nil {
				return err
			}
			r.delays = append(r.delays, float64(time.Now().UnixMicro()-at)/1000)
		}
	}
	r.at = batch.To
	return r.counter.Apply(ctx, batch)
}

func (r *stampReader) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return int(r.n)
}

func (r *stampReader) delay() float64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer func() { r.delays = nil }()
	return median(r.delays)
}

// handlerFigures is what one way of feeding a handler achieves.
type handlerFigures struct{ snapshot, delay, tunedDelay, megabytes, perSecond float64 }

func withDebezium(k *bank) (f handlerFigures) {
	const (
		large      = "max.batch.size=8192\nmax.queue.size=32768\npoll.interval.ms=5\n"
		eager      = "poll.interval.ms=1\n"
		noSnapshot = "snapshot.mode=no_data\n"
	)
	d, rows := startDebezium(k.b), k.rows()
	defer d.Kill()
	for range 2 { // the first warms the JVM up
		var stop func()
		f.snapshot = rate(rows, func() {
			stop = d.follow(k, large)
			k.await("the snapshot", func() bool { return d.count() == rows })
		})
		stop()
	}
	stop := d.follow(k, noSnapshot+eager)
	f.tunedDelay = k.handlerDelay(d)
	stop()
	defer d.follow(k, noSnapshot)()
	f.delay = k.handlerDelay(d)
	f.megabytes = peakMB(d.Pid())
	f.perSecond = k.handlerThroughput(d)
	return f
}

func withOutfeed(k *bank) (f handlerFigures) {
	h, rows := &stampReader{counter: counter{b: k.b}}, k.rows()
	ctx, stop := context.WithCancel(k.b.Context())
	var s server
	var running sync.WaitGroup
	f.snapshot = rate(rows, func() {
		s = k.serve()
		conn := feedkit.Dial(k.b, s.grpc)
		running.Go(func() {
			if err := consumer.Run(ctx, conn, consumer.Config{Name: "bench", State: true}, h); ctx.Err() == nil {
				k.b.Error(err)
			}
		})
		k.await("the snapshot", func() bool { return h.count() == rows })
	})
	defer s.Kill()
	defer running.Wait()
	defer stop()
	k.settle()
	f.delay = k.handlerDelay(h)
	f.megabytes = peakMB(s.Pid())
	f.perSecond = k.handlerThroughput(h)
	return f
}

// rowsSnapshot is the rate at which SubscribeRows fills a handler that decodes each field. The backfill of
// events runs beside it.
func rowsSnapshot(k *bank) float64 {
	ctx, stop := context.WithCancel(k.b.Context())
	defer stop()
	var s server
	defer func() { s.Kill() }()
	rows := k.rows()
	return rate(rows, func() {
		s = k.serve()
		request := &outfeedv1.SubscribeRowsRequest{Format: &outfeedv1.RowFormat{Database: "postgres"}}
		stream, err := outfeedv1.NewFeedServiceClient(feedkit.Dial(k.b, s.grpc)).SubscribeRows(ctx, request)
		must(k.b, err)
		var fields []string
		for got := 0; got < rows; {
			response, err := stream.Recv()
			must(k.b, err)
			for _, page := range response.GetRows() {
				for line := range strings.Lines(string(page.GetLines())) {
					fields = fields[:0]
					for field := range strings.SplitSeq(line[:len(line)-1], "\t") {
						fields = append(fields, copytext.Unescape(field))
					}
					if len(fields) < 4 {
						k.b.Fatalf("a row has the fields %q", fields)
					}
					got++
				}
			}
		}
	})
}

// BenchmarkDebezium brings the rows of pgbench's tables and their changes to a handler, by Debezium's embedded
// engine and by a Go consumer. Each has a database of its own, and runs alone.
func BenchmarkDebezium(b *testing.B) {
	accounts := 100_000 * scaled(10) // every account that pgbench picks must exist
	source := dbtest.StartStockServer(b, "wal_level=logical")
	theirs := withDebezium(newBank(b, source, source, accounts))
	ours := withOutfeed(newBank(b, source, source, accounts))
	asRows := rowsSnapshot(newBank(b, source, source, accounts))

	const against = ", against Debezium"
	snapshot := "Snapshot of " + number(float64(accounts)) + " rows to a handler, from the start of tracking, "
	for _, f := range []figure{
		{name: snapshot + "through `SubscribeRows`" + against, value: asRows, reference: theirs.snapshot, unit: "rows/s", atLeast: 1.5},
		{name: snapshot + "as events with state" + against, value: ours.snapshot, reference: theirs.snapshot, unit: "rows/s", atLeast: 1.5},
		{name: "Median delay from commit to handler, with state, at 500 tx/s" + against, value: ours.delay, reference: theirs.delay, unit: "ms", atMost: 0.5},
		{name: "That delay" + against + " with `poll.interval.ms=1`", value: ours.delay, reference: theirs.tunedDelay, unit: "ms"},
		{name: "The serving process's peak memory in both" + against, value: ours.megabytes, reference: theirs.megabytes, unit: "MB", atMost: 0.25},
		{name: "pgbench with 8 clients and a handler of every change" + against, value: ours.perSecond, reference: theirs.perSecond, unit: "tx/s", atLeast: 0.8},
	} {
		report(b, f)
	}
}
