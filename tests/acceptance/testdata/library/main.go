// A service that publishes a table, changes it, and prints what a consumer of its feed sees.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/gormsink"
	"github.com/outfeed/outfeed/feed"
)

type User struct {
	ID   int
	Name string
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctx := context.Background()
	db, err := gorm.Open(postgres.Open(os.Args[1]))
	check(err)
	check(db.AutoMigrate(&User{}))

	f, err := feed.Open(ctx, db, feed.Config{})
	check(err)
	check(f.Track(ctx, &User{}, feed.Table{Type: "user", Columns: []string{"id", "name"}, NoBackfill: true}))
	go func() { check(f.Run(ctx)) }()

	server := grpc.NewServer()
	check(api.Register(server, f))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	go func() { check(server.Serve(listener)) }()

	check(db.Create(&User{ID: 7, Name: "Ada"}).Error)
	check(db.Save(&User{ID: 7, Name: "Grace"}).Error)

	conn, err := consumer.Dial([]string{listener.Addr().String()}, grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(err)
	check(consumer.Replay(ctx, conn, consumer.Config{Name: "printer", State: true}, consumer.Range{},
		gormsink.New(db, func(_ *gorm.DB, e consumer.Event) error {
			var user User
			err := json.Unmarshal(e.State.JSON, &user)
			fmt.Println(e.ID, e.Type, e.EntityID, user.Name)
			return err
		})))
}
