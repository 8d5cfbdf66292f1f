package feed_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/libtnb/sqlite"
	"google.golang.org/grpc"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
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

	check(f.Subscribe(ctx, feed.Subscription{State: true, Until: 2}, func(b feed.Batch) error {
		for i, e := range b.Events {
			fmt.Println(e.ID, e.EntityType, e.EntityID, e.Type, string(b.States[i].JSON))
		}
		return nil
	}))
	// Output:
	// 1 tenant 1 created {"id":1,"name":"Acme"}
	// 2 tenant 1 welcomed {"id":1,"name":"Acme"}
}
