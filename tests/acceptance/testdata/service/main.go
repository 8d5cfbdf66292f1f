// A user's programs, which the tests build with the library of the last release.
//
//	service append  DB                  tracks items, and appends an order for each line of stdin
//	service produce DB ADDR             runs the feed and serves it
//	service bill    DB ADDR             notes each event, and makes dead letters of files
//	service audit   DB ADDR             notes each event, and stays at the first file
//	service mirror  DB ADDR TABLE       mirrors the users
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/libtnb/sqlite"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/gormsink"
	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/feed"
)

type Item struct{ ID int }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	role, db := os.Args[1], open(os.Args[2])
	switch role {
	case "append":
		appendOrders(ctx, db)
	case "produce":
		produce(ctx, db, os.Args[3])
	case "bill":
		consume(ctx, dial(os.Args[3]), consumer.Config{Name: role, DeadLetterAfter: 1}, notes(db, role))
	case "audit":
		consume(ctx, dial(os.Args[3]), consumer.Config{Name: role}, notes(db, role))
	case "mirror":
		conn, table := dial(os.Args[3]), os.Args[4]
		consume(ctx, conn, consumer.Config{Name: table}, mirror.New(db, conn, mirror.Config{Type: "user", Table: table}))
	default:
		log.Fatalf("there is no role %q", role)
	}
}

func open(database string) *gorm.DB {
	dialector := sqlite.Open(database + "?_txlock=immediate&_pragma=busy_timeout(60000)&_pragma=journal_mode(WAL)")
	if strings.HasPrefix(database, "postgres") {
		dialector = postgres.Open(database)
	}
	db, err := gorm.Open(dialector)
	check(err)
	return db
}

func appendOrders(ctx context.Context, db *gorm.DB) {
	f, err := feed.Open(ctx, db, feed.Config{})
	check(err)
	check(f.Track(ctx, &Item{}, feed.Table{Type: "item", Columns: []string{"id"}}))
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		check(db.Transaction(func(tx *gorm.DB) error {
			return f.Append(tx, feed.Event{EntityType: "order", EntityID: lines.Text(), Type: "paid"})
		}))
	}
}

func produce(ctx context.Context, db *gorm.DB, addr string) {
	f, err := feed.Open(ctx, db, feed.Config{})
	check(err)
	server := grpc.NewServer()
	check(api.Register(server, f))
	listener, err := net.Listen("tcp", addr)
	check(err)
	go func() { check(server.Serve(listener)) }()
	fmt.Println("ready")
	check(f.Run(ctx))
}

func dial(addr string) *consumer.Conn {
	conn, err := consumer.Dial([]string{addr}, grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(err)
	return conn
}

func consume(ctx context.Context, conn *consumer.Conn, config consumer.Config, sink consumer.Sink) {
	config.MaxBackoff = 200 * time.Millisecond
	check(consumer.Run(ctx, conn, config, sink))
}

func notes(db *gorm.DB, name string) consumer.Sink {
	return gormsink.New(db, func(tx *gorm.DB, e consumer.Event) error {
		if e.EntityType == "file" {
			return errors.New("no price for files")
		}
		return tx.Exec("insert into notes values (?, ?, 'released')", name, e.ID).Error
	})
}
