package api_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

type countedDrops struct {
	api.Connectors
	drops int
}

func (c *countedDrops) ChangeDeadLetters(context.Context, string, int64, bool) (int64, error) {
	c.drops++
	return 1, nil
}

func TestAnEmptyFlagDropsNoDeadLetters(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f, err := feed.Open(t.Context(), db, feed.Config{Name: "shop"})
		feedkit.Must(t, err)
		connectors := &countedDrops{}
		router := api.Handler(f, api.WithConnectors(connectors))
		for query, want := range map[string]struct{ status, drops int }{
			"all=": {400, 0}, "id=&all=": {400, 0}, "all": {200, 1}, "all=true": {200, 1}, "id=7&all=": {200, 1},
		} {
			connectors.drops = 0
			w := httptest.NewRecorder()
			router.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/v1/dead-letters/drop?consumer=c&"+query, nil))
			if w.Code != want.status || connectors.drops != want.drops {
				t.Errorf("%s: status %d after %d drops; want %+v", query, w.Code, connectors.drops, want)
			}
		}
	})
}
