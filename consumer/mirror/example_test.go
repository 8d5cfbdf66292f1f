package mirror_test

import (
	"context"
	"log"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/mirror"
)

func Example() {
	db, err := gorm.Open(postgres.Open("postgres://localhost/billing"))
	if err != nil {
		log.Fatal(err)
	}
	conn, err := consumer.Dial([]string{"127.0.0.1:7070"}, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()

	users := mirror.New(db, conn, mirror.Config{Type: "user", Table: "users"})
	log.Print(consumer.Run(context.Background(), conn, consumer.Config{Name: "local-users"}, users))
}
