package feed_test

import (
	"log/slog"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/libtnb/sqlite"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestTheDocumentedSQLiteParametersGiveWALInEitherSpelling(t *testing.T) {
	page, err := os.ReadFile("../docs/embedding.md")
	feedkit.Must(t, err)
	documented := regexp.MustCompile("\\?_txlock=[^`\\s]*").FindString(string(page))
	for ignored, wal := range map[string]bool{`&_pragma=[^&]*`: true, `&_(journal_mode|synchronous)=\w*`: true, `&.*`: false} {
		db, err := gorm.Open(sqlite.Open(dbtest.SQLitePath(t) + regexp.MustCompile(ignored).ReplaceAllString(documented, "")))
		feedkit.Must(t, err)
		t.Cleanup(func() { _ = dburl.Close(db) })
		var log testkit.Buffer
		feedkit.Open(t, db, feed.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		var mode string
		feedkit.Must(t, db.Raw(`pragma journal_mode`).Scan(&mode).Error)
		if (mode == "wal") != wal || strings.Contains(log.String(), documented) == wal {
			t.Errorf("a driver that ignores %s has the mode %s, and the log %q", ignored, mode, log.String())
		}
	}
}
