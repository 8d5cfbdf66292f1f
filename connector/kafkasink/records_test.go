package kafkasink

import (
	"strings"
	"testing"

	"github.com/outfeed/outfeed/consumer"
)

func TestEveryTypeHasALegalTopicOfItsOwn(t *testing.T) {
	long := strings.Repeat("x", 300)
	for _, template := range []string{"events.{type}", "_{type}", long[:maxFixedBytes] + "{type}"} {
		seen := map[string]bool{}
		for _, name := range []string{"order", "a b", "a/b", "a_b", "заказ", "счёт", "..", "_consumer_offsets", "{type}", "a\nb", long, long + "y"} {
			topic := Config{Topic: template}.topicOf(name)
			if !legalTopic(topic) || seen[topic] {
				t.Errorf("%.20q in %.20q is %q", name, template, topic)
			}
			seen[topic] = true
		}
	}
}

func TestKeysKeepEntitiesApart(t *testing.T) {
	records := (&Sink{}).records([]consumer.Event{{EntityType: "a:b", EntityID: "c\n"}, {EntityType: "a", EntityID: "b:c\n"}})
	if got := string(records[0].Key) + string(records[1].Key); got != "a%3Ab:c\na:b:c\n" {
		t.Errorf("the keys are %q", got)
	}
	for _, r := range records {
		if want := r.event.AppendJSON(nil); string(r.Value) != string(want) {
			t.Errorf("the value is %s, want %s", r.Value, want)
		}
	}
}

func TestATombstoneFollowsOnlyAnEntityThatIsGone(t *testing.T) {
	s := &Sink{cfg: Config{Tombstones: true}, rename: map[string]string{"guest.deleted": "Left"}}
	for _, c := range []struct {
		entityType, eventType string
		status                consumer.StateStatus
		gone                  bool
	}{
		{"room", "deleted", 0, true},
		{"room", "deleted", consumer.StateNone, true},
		{"room", "updated", consumer.StateGone, true},
		{"guest", "Left", 0, true},
		{"room", "Left", 0, false},
		{"room", "deleted", consumer.StateFound, false},
		{"room", "deleted", consumer.StateTooLarge, false},
		{"room", "updated", consumer.StateUnreadable, false},
	} {
		records := s.records([]consumer.Event{{EntityType: c.entityType, Type: c.eventType, State: consumer.State{Status: c.status}}})
		if gone := records[len(records)-1].Value == nil; gone != c.gone || records[0].Value == nil {
			t.Errorf("%+v has %d records", c, len(records))
		}
	}
}

func TestAnErasureLeavesNoKeyInACompactedTopic(t *testing.T) {
	s := &Sink{cfg: Config{Tombstones: true}}
	for _, c := range []struct {
		event   consumer.Event
		records int
	}{
		{consumer.Event{Type: "erased", Erased: true}, 2},
		{consumer.Event{Type: "erased", Erased: true, State: consumer.State{Status: consumer.StateFound}}, 1},
		{consumer.Event{Type: "erased"}, 1},
		{consumer.Event{Type: "updated", Erased: true}, 1},
	} {
		if got := len(s.records([]consumer.Event{c.event})); got != c.records {
			t.Errorf("%+v has %d records, want %d", c.event, got, c.records)
		}
	}
}
