package feed_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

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

// The README shows the next three functions, and a test keeps them the same.

func publish(ctx context.Context, db *gorm.DB, server *grpc.Server) (*feed.Feed, error) {
	f, err := feed.Open(ctx, db, feed.Config{Name: "tenants"})
	if err != nil {
		return nil, err
	}
	err = f.Track(ctx, &Tenant{}, feed.Table{Type: "tenant", Columns: []string{"id", "name"}})
	if err != nil {
		return nil, err
	}
	return f, api.Register(server, f) // then run f.Run(ctx) beside the server
}

func signUp(db *gorm.DB, f *feed.Feed, tenant Tenant) error {
	return db.Transaction(func(tx *gorm.DB) error {
		if err := tx.Create(&tenant).Error; err != nil { // a trigger emits "created"
			return err
		}
		return f.Append(tx, feed.Event{EntityType: "tenant", EntityID: fmt.Sprint(tenant.ID), Type: "welcomed"})
	})
}

func consume(ctx context.Context, conn *consumer.Conn, db *gorm.DB) error {
	sink := gormsink.New(db, func(tx *gorm.DB, e consumer.Event) error {
		return tx.Exec("insert into seen (tenant_id, what) values (?, ?)", e.EntityID, e.Type).Error
	})
	return consumer.Run(ctx, conn, consumer.Config{Name: "billing", Types: []string{"tenant"}}, sink)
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
	check(db.Exec("create table seen (tenant_id text, what text)").Error)
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	server := grpc.NewServer(grpc.WaitForHandlers(true))
	defer server.Stop()
	f, err := publish(ctx, db, server)
	check(err)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	check(err)
	running.Go(func() { check(f.Run(ctx)) })
	running.Go(func() { check(server.Serve(listener)) })
	check(signUp(db, f, Tenant{ID: 1, Name: "Acme"}))

	// The consumer would be another service, with a database of its own.
	conn, err := consumer.Dial([]string{listener.Addr().String()}, grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(err)
	defer func() { _ = conn.Close() }()
	var following sync.WaitGroup
	following.Go(func() { check(consume(ctx, conn, db)) })

	var seen []string
	for range time.Tick(10 * time.Millisecond) {
		check(db.Raw("select tenant_id || ' ' || what from seen").Scan(&seen).Error)
		if len(seen) == 2 {
			break
		}
	}
	stop()
	following.Wait()
	fmt.Printf("%q\n", seen)
	// Output: ["1 created" "1 welcomed"]
}
