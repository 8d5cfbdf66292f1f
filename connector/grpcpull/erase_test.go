package grpcpull_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/connector/grpcpull"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func TestEraseReachesRejects(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		c := pulling(t, upTo(4))
		convert := c.Convert
		c.Convert = func(at grpcpull.Position, r *response) (grpcpull.Page, error) {
			page, err := convert(at, r)
			if r.Id < 4 {
				id := fmt.Sprint(r.Id)
				page.Items[0].Event = feed.Event{EntityType: "user", EntityID: id, Type: "seen\x00", TenantID: "org" + id, Payload: []byte(id)}
				page.Items[0].Err = errors.New("unreadable")
			}
			return page, err
		}
		run(t, db, c).expect(only, []int64{4})

		f := feedkit.Open(t, db, feed.Config{Attach: true})
		for _, filter := range []feed.Filter{{Types: []string{"user"}, Entities: []string{"1"}}, {Tenants: []string{"org3"}}} {
			_, err := f.Erase(t.Context(), filter)
			feedkit.Must(t, err)
		}
		var left [][]byte
		feedkit.Must(t, db.Table(q(db, "outfeed.source_rejects")).Pluck("payload", &left).Error)
		if !slices.EqualFunc(left, [][]byte{[]byte("2")}, slices.Equal) {
			t.Errorf("the rejects hold %q", left)
		}
	})
}
