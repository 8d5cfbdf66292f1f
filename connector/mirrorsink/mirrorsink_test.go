package mirrorsink_test

import (
	"fmt"
	"testing"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/connector/mirrorsink"
	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func mirrorOf(id, table string) connector.Sink {
	return connector.Sink{ID: id, From: connector.From{Types: []string{"user"}}, Config: mirror.Config{Table: table}}
}

func TestMirrorsCannotShareATableUnderTwoNames(t *testing.T) {
	t.Parallel()
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	dbtest.Exec(t, db, `create table users (id bigint primary key)`, `create schema billing`, `create table billing.users (id bigint primary key)`)
	for other, shared := range map[string]bool{"users": true, "public.users": true, "billing.users": false, "missing": false} {
		sinks := []connector.Sink{mirrorOf("a", "users"), mirrorOf("b", other)}
		for _, sink := range sinks {
			_, err := mirrorsink.New(t.Context(), connector.SinkEnv{Sink: sink, Sinks: sinks, DB: db})
			if (err != nil) != shared {
				t.Errorf("sink %s, with users and %s: got %v", sink.ID, other, err)
			}
		}
	}
}

func TestAMirrorAsksTheDatabaseNothingAboutMirrorsOfOtherTables(t *testing.T) {
	t.Parallel()
	var sinks []connector.Sink
	for i := range 300 {
		sinks = append(sinks, mirrorOf(fmt.Sprint("m", i), fmt.Sprint("public.t", i)))
	}
	for _, sink := range sinks {
		_, err := mirrorsink.New(t.Context(), connector.SinkEnv{Sink: sink, Sinks: sinks}) // without a database, so that any question fails
		feedkit.Must(t, err)
	}
}
