package connectors

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"net"
	"net/url"
	"os"
	"testing"

	_ "github.com/microsoft/go-mssqldb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/proto/eventuous/grpcprojection"
	"github.com/outfeed/outfeed/proto/eventuous/projection"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/sinkkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func deliveryOf(payload *structpb.Struct) delivery {
	return delivery{int(payload.GetFields()["Entity"].GetNumberValue()), int(payload.GetFields()["N"].GetNumberValue())}
}

func TestSuiteOnGRPC(t *testing.T) {
	runSuite(t, func(tr *trouble) target {
		endpoint := &sinkkit.Endpoint{Before: func(ctx context.Context, events []*grpcprojection.ProjectedEvent) error {
			for _, e := range events {
				if err := tr.meet(ctx, deliveryOf(e.GetEventPayload())); err != nil {
					return err
				}
			}
			return nil
		}}
		proxy := testkit.NewProxy(t, endpoint.Listen(t))
		return target{
			sink:    fmt.Sprintf(`kind: grpc, config: { uri: "http://%s", concurrency_limit: 4, batch_size: 16 }`, proxy.Addr),
			proxies: []*testkit.Proxy{proxy},
			stall:   tr.stalled.Store,
			delivered: func() (history []delivery) {
				for _, e := range endpoint.Events() {
					history = append(history, deliveryOf(e.GetEventPayload()))
				}
				return history
			},
		}
	})
}

// projectorTarget has a sidecar that answers with an operation for each delivery.
func projectorTarget(t *testing.T, tr *trouble, config string, operation func(delivery) proto.Message, proxies ...*testkit.Proxy) target {
	proxy := testkit.NewProxy(t, sinkkit.Sidecar(func(ctx context.Context, r *projection.ProjectionRequest) ([]*projection.ProjectionResponse, error) {
		d := deliveryOf(r.GetEventPayload())
		return sinkkit.Answer(r.GetEventId(), operation(d)), tr.meet(ctx, d)
	}).Listen(t))
	return target{
		sink:    fmt.Sprintf(`kind: projector, config: { uri: "http://%s", concurrency_limit: 4, batch_size: 16, %s }`, proxy.Addr, config),
		proxies: append(proxies, proxy),
		stall:   tr.stalled.Store,
	}
}

// sqlTarget logs each statement's run in a table, whose column seq has the type serial.
func sqlTarget(t *testing.T, tr *trouble, db *sql.DB, url, serial string, proxies ...*testkit.Proxy) target {
	table := "runs_" + rand.Text()
	_, err := db.Exec(fmt.Sprintf("create table %s (seq %s primary key, entity int, n int)", table, serial))
	feedkit.Must(t, err)
	t.Cleanup(func() { _, _ = db.Exec("drop table " + table) })
	to := projectorTarget(t, tr, fmt.Sprintf("target: %q", url), func(d delivery) proto.Message {
		return &projection.Execute{Sql: fmt.Sprintf("insert into %s (entity, n) values (%d, %d)", table, d.Entity, d.N)}
	}, proxies...)
	to.once = true
	to.delivered = func() []delivery {
		history, err := sqldb.All(t.Context(), db, func(d *delivery) []any { return []any{&d.Entity, &d.N} }, "select entity, n from "+table+" order by seq")
		feedkit.Must(t, err)
		return history
	}
	return to
}

func pool(t *testing.T, url string) *sql.DB {
	db, err := dbtest.Open(t, url).DB()
	feedkit.Must(t, err)
	return db
}

func TestSuiteOnPostgres(t *testing.T) {
	runSuite(t, func(tr *trouble) target {
		direct := dbtest.PostgresURL(t)
		proxy, url := dbtest.Proxy(t, direct)
		return sqlTarget(t, tr, pool(t, direct), url, "bigserial", proxy)
	})
}

func TestSuiteOnSQLite(t *testing.T) {
	runSuite(t, func(tr *trouble) target {
		path := dbtest.SQLitePath(t)
		return sqlTarget(t, tr, pool(t, path), path, "integer")
	})
}

func TestSuiteOnSQLServer(t *testing.T) {
	direct := os.Getenv("OUTFEED_TEST_SQLSERVER")
	if direct == "" {
		t.Skip("set OUTFEED_TEST_SQLSERVER to the sqlserver:// URL of a scratch database")
	}
	runSuite(t, func(tr *trouble) target {
		db, err := sql.Open("sqlserver", direct)
		feedkit.Must(t, err)
		t.Cleanup(func() { _ = db.Close() })
		u, err := url.Parse(direct)
		feedkit.Must(t, err)
		proxy := testkit.NewProxy(t, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "1433")))
		options := u.Query()
		options.Set("hostNameInCertificate", u.Hostname())
		u.Host, u.RawQuery = proxy.Addr, options.Encode()
		return sqlTarget(t, tr, db, u.String(), "bigint identity", proxy)
	})
}
