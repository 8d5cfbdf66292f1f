package config

import (
	"log/slog"

	"github.com/outfeed/outfeed/feed"
)

// Feed returns the settings of the feed that the file describes.
func (f *File) Feed(log *slog.Logger) feed.Config {
	var retention []feed.Retention
	for _, r := range f.Retention {
		retention = append(retention, feed.Retention{Type: r.Type, CompactAfter: r.CompactAfter, DeleteAfter: r.DeleteAfter})
	}
	return feed.Config{
		Retention:         retention,
		Name:              f.Name,
		Schema:            f.Schema,
		Logger:            log,
		MaxSubscribers:    f.Limits.Subscribers,
		ReplayConnections: f.Limits.ReplayConnections,
	}
}
