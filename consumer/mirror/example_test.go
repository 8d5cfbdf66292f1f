package mirror_test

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
	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dburl"
)

func Example() {
	addr, db, done := exampleProducer()
	defer done()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	conn, err := consumer.Dial([]string{addr}, grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(err)
	defer conn.Close()

	check(consumer.Run(ctx, conn, consumer.Config{
		Name: "copy",
		// A service runs until it shuts down. This example stops once it has the rows.
		Observe: func(s consumer.Status) {
			if s.Copy.Phase == consumer.Consistent {
				stop()
			}
		},
	}, mirror.New(db, conn, mirror.Config{})))

	var names []string
	check(db.Table("users").Order("id").Pluck("name", &names).Error)
	fmt.Println(names)
	// Output: [Ada Grace]
}

// exampleProducer tracks a table of two users, and returns its address with an empty database for the copy.
func exampleProducer() (addr string, local *gorm.DB, done func()) {
	dir, err := os.MkdirTemp("", "outfeed")
	check(err)
	db, err := dburl.Open(filepath.Join(dir, "app.db"))
	check(err)
	local, err = dburl.Open(filepath.Join(dir, "copy.db"))
	check(err)
	ctx, cancel := context.WithCancel(context.Background())
	f, err := feed.Open(ctx, db, feed.Config{})
	check(err)
	check(db.Exec("create table users (id bigint primary key, name text)").Error)
	check(f.Track(ctx, "users", feed.Table{Type: "users", Columns: []string{"id", "name"}}))
	check(db.Exec("insert into users values (1, 'Ada'), (2, 'Grace')").Error)

	server := grpc.NewServer(grpc.WaitForHandlers(true))
	check(api.Register(server, f))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	var running sync.WaitGroup
	running.Go(func() { _ = f.Run(ctx) })
	running.Go(func() { _ = server.Serve(listener) })
	return listener.Addr().String(), local, func() {
		cancel()
		server.Stop()
		running.Wait()
		check(dburl.Close(db))
		check(dburl.Close(local))
		check(os.RemoveAll(dir))
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
