package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/internal/meter"
)

// reloadWithin keeps a table that stays locked from holding up the next reload for ever.
const reloadWithin = time.Minute

// liveKeys are those that a reload applies.
var liveKeys = []string{"tokens", "track", "retention", "sources", "sinks"}

// Follow applies what load returns after each change, until the server stops. Call it once, before Wait.
func (s *Server) Follow(changes *Changes, load func() (*config.File, error)) {
	s.following.Go(func() {
		applied := s.file
		for changes.wait(s.life) {
			next, err := load()
			if err != nil {
				s.refuse(err)
				continue
			}
			applied = s.reload(applied, next)
		}
	})
}

func (s *Server) refuse(cause error) {
	s.outdated.Store(true)
	s.log.Error("the configuration was not reloaded, and nothing has changed", "error", cause)
}

// reload returns the file whose live keys are wholly in force.
func (s *Server) reload(applied, next *config.File) *config.File {
	ctx, cancel := context.WithTimeout(s.life, reloadWithin)
	defer cancel()
	nextAccess, err := s.check(ctx, applied, next)
	if err != nil {
		s.refuse(err)
		return applied
	}
	// Tokens come first: a revocation must not wait for a lock on a table.
	if len(next.Tokens) > 0 {
		s.access.Store(nextAccess)
	}
	if err := s.apply(ctx, applied, next); err != nil {
		s.outdated.Store(true)
		s.log.Error("the configuration was reloaded only in part; send SIGHUP to try again", "error", err)
		// The next reload installs every table anew.
		partly := *next
		partly.Track = nil
		return &partly
	}
	waiting := slices.DeleteFunc(s.file.ChangedKeys(next), func(key string) bool { return slices.Contains(liveKeys, key) })
	s.outdated.Store(len(waiting) > 0)
	if len(waiting) > 0 {
		s.log.Warn("these keys take effect only after a restart", "keys", strings.Join(waiting, ","))
	}
	s.log.Info("reloaded the configuration", "changed", strings.Join(applied.ChangedKeys(next), ","))
	return next
}

// check finds what validation cannot, and changes nothing.
func (s *Server) check(ctx context.Context, applied, next *config.File) (*access, error) {
	for _, key := range s.file.ChangedKeys(next) {
		if key == "database" || key == "schema" {
			return nil, fmt.Errorf("%s: needs a restart, and the rest of the file may be meant for the other feed", key)
		}
	}
	// The listeners stay where they are, whatever the file says of them, and a file may have been cut short.
	if len(applied.Tokens) > 0 && len(next.Tokens) == 0 {
		return nil, errors.New("tokens: removing the last one would admit everybody, and needs a restart")
	}
	if err := s.tables.Check(ctx, applied.Track, next.Track); err != nil {
		return nil, err
	}
	return newAccess(next)
}

func (s *Server) apply(ctx context.Context, applied, next *config.File) error {
	if err := s.feed.SetRetention(next.Feed(s.log).Retention); err != nil {
		return err
	}
	var tracking error
	if slices.Contains(applied.ChangedKeys(next), "track") {
		tracking = s.tables.Update(ctx, applied.Track, next.Track)
	}
	return errors.Join(tracking, s.connectors.Update(next.Sources, next.Sinks))
}

func (s *Server) reportOutdated(ctx context.Context, t *telemetry) error {
	set := meter.New(t.meters, "github.com/outfeed/outfeed/cmd/outfeed")
	outdated := set.Gauge("outfeed.config.outdated", "1 while some of the configuration file is not in force.")
	stop, err := set.Watch(ctx, func(_ context.Context, o metric.Observer) {
		o.ObserveInt64(outdated, meter.Bit(s.outdated.Load()))
	})
	s.onClose(stop)
	return err
}
