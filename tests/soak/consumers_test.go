package soak

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/gormsink"
	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/internal/dburl"
)

// The consumers' tables are in a database that suffers no fault.
func consumerTables() []string {
	scripts := []string{"create table applied (n bigserial primary key, session int, id bigint, entity_type text, entity_id text, xid bigint default txid_current())"}
	for _, table := range mirrored() {
		scripts = append(scripts, "create table "+table+" "+accountColumns)
	}
	return scripts
}

const roleVariable = "SOAK_CONSUMER"

// TestMain makes the test binary a consumer's process when it is given a role, a database and addresses.
func TestMain(m *testing.M) {
	args := strings.Fields(os.Getenv(roleVariable))
	if len(args) == 0 {
		os.Exit(m.Run())
	}
	fmt.Fprintln(os.Stderr, "the consumer ended:", consume(args[0], args[1], args[2:]))
	os.Exit(1)
}

func consume(role, database string, addrs []string) error {
	ctx := context.Background()
	db, err := dburl.Open(database)
	if err != nil {
		return err
	}
	conn, err := consumer.Dial(addrs, plaintext)
	if err != nil {
		return err
	}
	config := consumer.Config{Name: role, Heartbeat: 300 * time.Millisecond, MaxBackoff: 300 * time.Millisecond}
	if role == "bank" {
		config.Types = bankTypes
		return consumer.Run(ctx, conn, config, mirror.New(db, conn, mirror.Config{}))
	}
	if shards, ok := strings.CutPrefix(role, groupRole); ok {
		return consumeInGroup(ctx, db, conn, config, shards)
	}
	if role == "mirror" {
		ended := make(chan error)
		for entityType, table := range mirrored() {
			own := config
			own.Name, own.Types = "mirror-"+table, []string{entityType}
			go func() {
				ended <- consumer.Run(ctx, conn, own, mirror.New(db, conn, mirror.Config{Type: entityType, Table: table}))
			}()
		}
		return <-ended
	}
	// After a rewind it starts again under the next name, as an operator might have it do.
	var n int
	if err := db.Raw("select coalesce(max(session), 0) from applied").Scan(&n).Error; err != nil {
		return err
	}
	for config.Types = []string{paid}; ; n++ {
		config.Name = fmt.Sprint("once-", n)
		sink := gormsink.New(db, func(tx *gorm.DB, e consumer.Event) error {
			return tx.Exec("insert into applied (session, id, entity_type, entity_id) values (?, ?, ?, ?)", n, e.ID, e.EntityType, e.EntityID).Error
		})
		sink.MaxBatch = 1 // less than a transaction
		err := consumer.Run(ctx, conn, config, sink)
		if !errors.Is(err, consumer.ErrRewound) {
			return err
		}
	}
}
