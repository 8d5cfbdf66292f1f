package consumer_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/gormsink"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dburl"
)

func ExampleRun() {
	addr, db, done := exampleProducer()
	defer done()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	conn, err := consumer.Dial([]string{addr}, grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(err)
	defer conn.Close()

	sink := gormsink.New(db, func(tx *gorm.DB, e consumer.Event) error {
		return tx.Exec("insert into invoices (order_id) values (?)", e.EntityID).Error
	})
	check(consumer.Run(ctx, conn, consumer.Config{
		Name: "billing", Types: []string{"order"}, EventTypes: []string{"paid"},
		// A service runs until it shuts down. This example stops after the two events.
		Observe: func(s consumer.Status) {
			if s.Checkpoint == 2 {
				stop()
			}
		},
	}, sink))

	var invoiced []string
	check(db.Table("invoices").Pluck("order_id", &invoiced).Error)
	fmt.Println(invoiced)
	// Output: [42]
}

// exampleProducer serves a feed of two events, and returns its address with a database for the consumer.
func exampleProducer() (addr string, db *gorm.DB, done func()) {
	dir, err := os.MkdirTemp("", "outfeed")
	check(err)
	db, err = dburl.Open(filepath.Join(dir, "example.db"))
	check(err)
	check(db.Exec("create table invoices (order_id text)").Error)
	ctx, cancel := context.WithCancel(context.Background())
	f, err := feed.Open(ctx, db, feed.Config{})
	check(err)
	check(f.Append(db, feed.Event{EntityType: "order", EntityID: "42", Type: "paid"}, feed.Event{EntityType: "order", EntityID: "43", Type: "created"}))

	server := grpc.NewServer(grpc.WaitForHandlers(true))
	check(api.Register(server, f))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	var running sync.WaitGroup
	running.Go(func() { _ = f.Run(ctx) })
	running.Go(func() { _ = server.Serve(listener) })
	return listener.Addr().String(), db, func() {
		cancel()
		server.Stop()
		running.Wait()
		check(dburl.Close(db))
		check(os.RemoveAll(dir))
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
