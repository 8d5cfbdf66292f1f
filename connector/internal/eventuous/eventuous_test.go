package eventuous_test

import (
	"errors"
	"regexp"
	"testing"
	"time"

	"github.com/outfeed/outfeed/connector/internal/eventuous"
	"github.com/outfeed/outfeed/consumer"
)

func TestAnEventKeepsItsIDAndNoOtherHasIt(t *testing.T) {
	e := consumer.Event{ID: 42, Time: time.UnixMicro(1e15), EntityType: "room", EntityID: "1", Type: "created"}
	id := eventuous.ID(e)
	if !regexp.MustCompile(`^00000000-002a-8[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`).MatchString(id) {
		t.Errorf("%s is not a version 8 UUID that begins with 42", id)
	}
	retried, restored, foreign := e, e, e
	retried.Type, retried.State = "V1.Renamed", consumer.State{Status: consumer.StateGone}
	restored.Time, foreign.EntityType = e.Time.Add(time.Microsecond), "guest"
	if eventuous.ID(retried) != id || eventuous.ID(restored) == id || eventuous.ID(foreign) == id {
		t.Errorf("%s: retried %s, restored %s, foreign %s", id, eventuous.ID(retried), eventuous.ID(restored), eventuous.ID(foreign))
	}
}

func TestIDsBeyond48BitsStayDistinct(t *testing.T) {
	e := consumer.Event{ID: 42, Time: time.UnixMicro(1e15), EntityType: "room", EntityID: "1"}
	later := e
	later.ID += 1 << 48
	if id, other := eventuous.ID(e), eventuous.ID(later); id == other || id[:15] != other[:15] {
		t.Errorf("got %s and %s", id, other)
	}
}

func TestAStateThatIsTooLargeIsNotSentAsEmpty(t *testing.T) {
	_, err := eventuous.Map(consumer.Event{ID: 7, State: consumer.State{Status: consumer.StateTooLarge}})
	if blamed, ok := errors.AsType[*consumer.EventError](err); !ok || blamed.Event.ID != 7 {
		t.Errorf("got %v", err)
	}
}
