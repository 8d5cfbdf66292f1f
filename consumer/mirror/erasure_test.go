package mirror_test

import (
	"testing"

	"github.com/outfeed/outfeed/feed"
)

func TestARunningMirrorDropsAnErasedEntity(t *testing.T) {
	onPairs(t, func(p *pair) {
		p.tamper(createItems)
		for _, id := range []string{"1", "2"} {
			e := feed.Event{EntityType: "item", EntityID: id, Type: "saved", ContentType: "application/json", Payload: []byte(`{"name":"x"}`)}
			must(p, p.feed.Append(p.source, e))
		}
		p.start()
		p.caughtUp()
		p.expect("1 - x", "2 - x")
		_, err := p.feed.Erase(p.Context(), feed.Filter{Types: []string{"item"}, Entities: []string{"1"}})
		must(p, err)
		p.caughtUp()
		p.expect("2 - x")
	})
}
