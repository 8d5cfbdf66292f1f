package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/dbtest"
	"github.com/outfeed/outfeed/internal/feedkit"
	"github.com/outfeed/outfeed/internal/testkit"
)

func TestASinkDoesNotStandByForAnotherWithItsID(t *testing.T) {
	r, database := addRecordingKind(t), dbtest.PostgresURL(t)
	first, stopFirst := serveSink(t, database, `{ id: s, kind: record, from: { types: [room] } }`)
	appendEvents(t, database, append(feedkit.Events("guest", 1), feedkit.Events("room", 1)...)...)
	r.expect(t, "2 created")
	awaitSink(t, first, sinkRunning, 2)

	second, _ := serveSink(t, database, `{ id: s, kind: record, from: { types: [guest] } }`)
	refused := func(want string) {
		testkit.Eventually(t, "the refusal "+want, func() bool {
			s := second.status()
			return s.state == sinkBlocked && errors.Is(s.lastErr, consumer.ErrOtherPurpose) && strings.Contains(s.lastErr.Error(), want)
		})
	}
	refused("a name of its own")
	stopFirst()
	refused("reset the checkpoint")
	feedkit.Must(t, second.rewind(t.Context(), 0))
	r.expect(t, "1 created")
}

func TestStatusNamesATypeThatTheProducerDoesNotKnow(t *testing.T) {
	t.Parallel()
	path := dbtest.SQLitePath(t)
	dbtest.Exec(t, dbtest.Open(t, path), `create table "Order" (id bigint primary key)`, `create table copies (id bigint primary key)`)
	file := configFile(t, fmt.Sprintf(`database: %q
track: [{ type: Order, table: Order, columns: [id] }]
sinks: [{ id: own, kind: mirror, from: { types: [orders] }, config: { table: copies } }]`, path))
	startServe(t, "--config", file)
	var status outcome
	testkit.Eventually(t, "the warning", func() bool {
		status = runOutfeed(t, "status", "--config", file)
		return strings.Contains(status.stdout, "in vain")
	})
	status.expect(t, 3, `no table or event of type "orders"`)
}

func TestAMirrorAsksTheDatabaseNothingAboutMirrorsOfOtherTables(t *testing.T) {
	t.Parallel()
	var sinks []config.Sink
	for i := range 300 {
		sinks = append(sinks, config.Sink{ID: fmt.Sprint("m", i), Config: mirrorConfig{Table: fmt.Sprint("public.t", i)}})
	}
	s := &server{config: &config.File{Sinks: sinks}} // without a database, so that any question fails
	for _, sink := range sinks {
		feedkit.Must(t, checkMirrorOwnsTable(t.Context(), s, sink))
	}
}
