package feedkit

import (
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
)

// Year is the number of ids that a year skips.
const Year = 365 * 24 * 3600 * 1_000_000

// SkipYear makes the feed a year older and begins an epoch. It returns the range that this skips.
func SkipYear(t testing.TB, f *feed.Feed, db *gorm.DB) feed.Skip {
	t.Helper()
	_, err := f.Describe(t.Context())
	Must(t, err)
	age := "update outfeed.epochs set time = time - interval '8760 hours'"
	if db.Name() == "sqlite" {
		age = "update outfeed_epochs set time = strftime('%Y-%m-%d %H:%M:%f', time, '-365 days')"
	}
	Must(t, db.Exec(age).Error)
	Must(t, f.NewEpoch(t.Context()))
	return LastSkip(t, f)
}

// LastSkip returns the highest range that the feed has skipped.
func LastSkip(t testing.TB, f *feed.Feed) feed.Skip {
	t.Helper()
	d, err := f.Describe(t.Context())
	Must(t, err)
	if len(d.Skips) == 0 {
		t.Fatal("the feed has skipped no ids")
	}
	return d.Skips[len(d.Skips)-1]
}
