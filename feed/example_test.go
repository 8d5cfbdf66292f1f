package feed_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"

	"github.com/libtnb/sqlite"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/gormsink"
	"github.com/outfeed/outfeed/feed"
)

type Tenant struct {
	ID   int64
	Name string
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	dir, err := os.MkdirTemp("", "tenants")
	check(err)
	defer func() { _ = os.RemoveAll(dir) }()
	db, err := gorm.Open(sqlite.Open(filepath.Join(dir, "app.db") + "?_txlock=immediate&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"))
	check(err)
	pool, err := db.DB()
	check(err)
	defer func() { _ = pool.Close() }()
	check(db.AutoMigrate(&Tenant{}))
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	grpcServer, logger := grpc.NewServer(), slog.New(slog.DiscardHandler)
	defer grpcServer.Stop()

	f, err := feed.Open(ctx, db, feed.Config{Name: "tenants", Logger: logger})
	check(err)
	check(f.Track(ctx, &Tenant{}, feed.Table{Type: "tenant", Columns: []string{"id", "name"}}))
	check(api.Register(grpcServer, f))
	go func() { check(f.Run(ctx)) }()

	check(db.Transaction(func(tx *gorm.DB) error {
		if err := tx.Create(&Tenant{ID: 1, Name: "Acme"}).Error; err != nil {
			return err
		}
		return f.Append(tx, feed.Event{EntityType: "tenant", EntityID: "1", Type: "welcomed"})
	}))

	// The consumer would be another service, with a database of its own.
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	check(err)
	go func() { _ = grpcServer.Serve(listener) }()
	conn, err := consumer.Dial([]string{listener.Addr().String()}, grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(err)
	defer func() { _ = conn.Close() }()
	check(db.Exec("create table seen (tenant_id text, what text)").Error)
	stopAtTheEnd := func(s consumer.Status) {
		if s.Checkpoint == 2 {
			stop()
		}
	}

	check(consumer.Run(ctx, conn, consumer.Config{Name: "billing", Types: []string{"tenant"}, Observe: stopAtTheEnd, Logger: logger},
		gormsink.New(db, func(tx *gorm.DB, e consumer.Event) error {
			return tx.Exec("insert into seen (tenant_id, what) values (?, ?)", e.EntityID, e.Type).Error
		})))

	var seen []string
	check(db.Raw("select tenant_id || ' ' || what from seen").Scan(&seen).Error)
	fmt.Printf("%q\n", seen)
	// Output: ["1 created" "1 welcomed"]
}
