package cli

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/internal/dburl"
)

var madeUpName = regexp.MustCompile(`^mirror-.*-[0-9a-f]{6}$`)

// nameCopy makes up a name for the mirror in a database. A producer takes consumers of one name for replicas of
// each other, so a copy that has stopped would hide behind any that runs. A copy keeps its name when it is moved.
func nameCopy(ctx context.Context, db *gorm.DB, target, schema string) (string, error) {
	stored, err := mirror.List(ctx, db, schema)
	if err != nil {
		return "", err
	}
	for _, m := range stored {
		if madeUpName.MatchString(m.Consumer.Name) {
			return m.Consumer.Name, nil
		}
	}
	var at struct{ Server, Database string }
	db = db.WithContext(ctx)
	query := db.Raw(`select system_identifier::text as server, current_database() as "database" from pg_catalog.pg_control_system()`)
	if !dburl.IsPostgres(target) {
		host, _ := os.Hostname() // Without one, the path must do.
		query = db.Raw(`select ? as server, file as "database" from pragma_database_list where name = 'main'`, host)
	}
	if err := query.Scan(&at).Error; err != nil {
		return "", fmt.Errorf("naming the mirror, for want of --name: %w", err)
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", at.Server, at.Database, schema))
	return fmt.Sprintf("mirror-%.40s-%x", filepath.Base(at.Database), sum[:3]), nil
}
