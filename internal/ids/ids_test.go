package ids_test

import (
	"math/rand/v2"
	"testing"

	"github.com/outfeed/outfeed/internal/ids"
)

func TestArithmeticAgreesWithWalking(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var skips ids.Skips
		skipped := map[int64]bool{}
		for after := random.Int64N(3); after < 50; {
			next := after + 2 + random.Int64N(6)
			skips = append(skips, ids.Skip{After: after, Next: next})
			for id := after + 1; id < next; id++ {
				skipped[id] = true
			}
			after = next + random.Int64N(6)
		}
		var rank, settled int64
		for id := range int64(70) {
			if id > 0 && !skipped[id] {
				if got := skips.Advance(id-1, 1); got != id {
					t.Fatalf("%v: %d follows %d", skips, got, id-1)
				}
				rank, settled = rank+1, id
			}
			_, found := skips.Find(id)
			if found != skipped[id] || skips.Rank(id) != rank || skips.At(rank) != settled || skips.Settle(id) != settled {
				t.Fatalf("%v: id %d is skipped: %t, has rank %d and settles at %d", skips, id, found, skips.Rank(id), skips.Settle(id))
			}
		}
	}
}
