// Package host lets this module's transports and connectors reach what a feed was opened with, which
// is no part of package feed's API.
package host

import (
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
type Carrier struct{ parts Parts }

func Carry(parts Parts) Carrier { return Carrier{parts} }

func (c *Carrier) hostParts() Parts { return c.parts }

// Feed is a *feed.Feed.
type Feed interface{ hostParts() Parts }

func Database(f Feed) (db *gorm.DB, schema string) {
	parts := f.hostParts()
	return parts.DB, parts.Schema
}

func Logger(f Feed) *slog.Logger { return f.hostParts().Logger }
