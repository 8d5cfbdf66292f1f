package consumer

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
)

func TestResponsesThatWaitForTheSinkAreJoined(t *testing.T) { synctest.Test(t, testJoining) }

func testJoining(t *testing.T) {
	in, out := make(chan *response), make(chan *response)
	go joinResponses(t.Context(), in, out, responseEvents+3)
	var position int64
	send := func(events int, r response) {
		for range events {
			position++
			r.events, r.lastID = append(r.events, Event{ID: position}), position
		}
		position++ // another consumer's event
		r.position, r.cursor = position, fmt.Sprint("c", position)
		in <- &r
	}
	expect := func(want span, ids ...int64) {
		t.Helper()
		r := <-out
		var got []int64
		for _, e := range r.events {
			got = append(got, e.ID)
		}
		if r.span != want || !slices.Equal(got, ids) {
			t.Fatalf("got %+v with %v, want %+v with %v", r.span, got, want, ids)
		}
	}

	takesNoMore := func() {
		t.Helper()
		synctest.Wait()
		select {
		case in <- new(response):
			t.Fatal("a response has taken another")
		default:
			<-out
		}
	}

	in <- new(response)
	takesNoMore()

	send(0, response{span: span{opening: true}})
	send(2, response{})
	send(0, response{span: span{caughtUp: true}})
	send(1, response{span: span{opening: true}})
	expect(span{cursor: "c5", position: 5, lastID: 3, caughtUp: true, opening: true}, 2, 3)
	expect(span{cursor: "c7", position: 7, lastID: 6, opening: true}, 6)

	for _, full := range []response{{events: make([]Event, 4)}, {bytes: maxJoinedBytes}} {
		send(0, full)
		takesNoMore()
	}

	send(1, response{span: span{caughtUp: true}})
	send(1, response{})
	close(in)
	expect(span{cursor: "c13", position: 13, lastID: 12}, 10, 12)
	if _, open := <-out; open {
		t.Error("a response follows the last")
	}
}

func TestACheckpointInsideJoinedPlainResponsesIsABareID(t *testing.T) {
	joined := response{span: span{position: 1, lastID: 1}}
	joined.extend(&response{span: span{position: 2, lastID: 2}})
	if got := joined.at(1); got != (Checkpoint{ID: 1, Valid: true}) {
		t.Errorf("got %+v", got)
	}
}
