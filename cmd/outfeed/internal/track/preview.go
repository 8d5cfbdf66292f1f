package track

import (
	"context"
	"fmt"
	"log/slog"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/store"
)

// Preview returns the DDL that Install would run for a file's entries. It changes nothing, and needs no feed.
func Preview(ctx context.Context, db *gorm.DB, file *config.File, log *slog.Logger) (string, error) {
	preview, err := store.NewPreview(ctx, db, file.Schema)
	if err != nil {
		return "", err
	}
	var patterns []store.Pattern
	for _, track := range file.Track {
		if track.IsPattern() {
			patterns = append(patterns, track.Pattern())
			continue
		}
		want := store.Track{Type: track.Type, History: track.History}
		if err := preview.Install(ctx, want, definitionOf(track)); err != nil {
			return "", fmt.Errorf("tracking type %q: %w", track.Type, err)
		}
	}
	if err := preview.Patterns(ctx, patterns); err != nil {
		return "", err
	}
	for _, w := range preview.Warnings {
		log.Warn("check a pattern", "pattern", w.Pattern, "table", w.Table, "problem", w.Message)
	}
	return preview.Script(), nil
}
