package feed

import (
	"gorm.io/gorm"
)

// Database returns the handle and the schema that the feed was opened with, for a connector that
// keeps tables of its own beside the feed's. The schema is "" for the default.
func (f *Feed) Database() (db *gorm.DB, schema string) { return f.db, f.config.Schema }
