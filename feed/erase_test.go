package feed_test

import (
	"errors"
	"slices"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func secrets(lines ...string) []feed.Event {
	all := events(lines...)
	for i := range all {
		all[i].Payload, all[i].ContentType, all[i].Metadata = []byte("secret"), "text/plain", map[string]string{"k": "secret"}
	}
	return all
}

func withBodies(all []feed.Event) []feed.Event {
	return slices.DeleteFunc(all, func(e feed.Event) bool { return e.Payload == nil && e.ContentType == "" && e.Metadata == nil })
}

func TestEraseReachesWaitingRowsAndEveryReplica(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		replica := feedkit.Open(t, db, feed.Config{})
		tool := feedkit.Open(t, db, feed.Config{Attach: true})
		follow(t, replica, feed.Subscription{}) // makes the replica buffer
		must(t, replica.Append(db, secrets("user 1 x a", "user 2 x a", "order 1 x a", "user 3 x b")...))
		buffered, _ := replay(t, replica, feed.Subscription{})
		expectIDs(t, withBodies(buffered), 1, 2, 3, 4)
		must(t, replica.Append(db, secrets("user 1 x a")...))

		for want, filter := range map[int64]feed.Filter{2: {Types: []string{"user"}, Entities: []string{"1"}}, 1: {Tenants: []string{"b"}}} {
			if n, err := tool.Erase(t.Context(), filter); n != want || err != nil {
				t.Errorf("erased %d events of %+v (%v)", n, filter, err)
			}
		}
		for _, f := range []*feed.Feed{replica, tool} {
			all, _ := replay(t, f, feed.Subscription{})
			expectIDs(t, all, 1, 2, 3, 4, 5, 6, 7) // with an event of type "erased" for each of the two
			expectIDs(t, withBodies(all), 2, 3)
		}
		for _, filter := range []feed.Filter{{}, {Types: []string{"user"}}, {Entities: []string{"1"}}} {
			if _, err := tool.Erase(t.Context(), filter); !errors.Is(err, feed.ErrInvalidRequest) {
				t.Errorf("erasing %+v: %v", filter, err)
			}
		}
	})
}

func TestEraseReachesPagesAlreadyRead(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, feed.Config{})
		must(t, f.Append(db, secrets(slices.Repeat([]string{"user 1 x a"}, 1200)...)...))
		erased := false
		var after []feed.Event
		must(t, f.Subscribe(t.Context(), feed.Subscription{UntilHead: true, MaxBatchEvents: 100}, func(b feed.Batch) (err error) {
			if erased {
				after = append(after, b.Events...)
			} else if erased = len(b.Events) > 0; erased {
				_, err = f.Erase(t.Context(), feed.Filter{Tenants: []string{"a"}})
			}
			return err
		}))
		expectIDs(t, after, feedkit.Range(101, 1200)...)
		expectIDs(t, withBodies(after))
	})
}
