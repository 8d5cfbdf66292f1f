// Package host lets this module's transports and connectors reach what a feed was opened with, and its
// list of readers, which are no part of package feed's API.
package host

import (
	"context"
	"log/slog"

	"gorm.io/gorm"
)

// Parts is what the host gave a feed.
type Parts struct {
	DB *gorm.DB
	// Schema is "" for the default.
	Schema string
	Logger *slog.Logger
}

// Carrier holds the parts. The type that embeds it gains no exported name.
type Carrier[Identity any] struct {
	parts       Parts
	newReporter func(context.Context, Identity) (Reporter, error)
}

func Carry[Identity any](parts Parts, newReporter func(context.Context, Identity) (Reporter, error)) Carrier[Identity] {
	return Carrier[Identity]{parts, newReporter}
}

func (c *Carrier[Identity]) hostParts() Parts { return c.parts }

// Feed is a *feed.Feed.
type Feed interface{ hostParts() Parts }

func Database(f Feed) (db *gorm.DB, schema string) {
	parts := f.hostParts()
	return parts.DB, parts.Schema
}

func Logger(f Feed) *slog.Logger { return f.hostParts().Logger }
