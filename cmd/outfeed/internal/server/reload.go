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
	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/meter"
)

const (
	// checkWithin is the longest that new tokens wait for the database.
	checkWithin = 3 * time.Second
	// trackWithin is the longest that new sinks wait for a table that is locked.
	trackWithin = time.Minute
)

// liveKeys are those that a reload applies.
var liveKeys = []string{"tokens", "track", "retention", "sources", "sinks"}

// reading is a file whose tokens are in force, and whose other keys are yet to be applied.
type reading struct {
	file   *config.File
	number int64
	// latest ends once a later file has been accepted, or the server stops.
	latest context.Context
}

// Follow applies what load returns after each change, until the server stops. Call it once, before Wait.
// Tokens have a goroutine of their own, so that a revocation waits for no table and no connector.
func (s *Server) Follow(changes *Changes, load func() (*config.File, error)) {
	readings := make(chan reading, 1)
	s.following.Go(func() {
		defer close(readings)
		s.read(changes, load, readings)
	})
	s.following.Go(func() {
		a := applier{Server: s, applied: s.file, sinks: s.file.Sinks}
		for r := range readings {
			a.reload(r)
		}
	})
}

// read leaves the last file that it has accepted in readings.
func (s *Server) read(changes *Changes, load func() (*config.File, error), readings chan reading) {
	accepted := s.file
	supersede := func() {}
	for changes.wait(s.life) {
		number := s.readings.Add(1)
		next, err := load()
		if err == nil {
			err = s.accept(accepted, next)
		}
		if err != nil {
			s.log.Error("the configuration was not reloaded, and nothing has changed", "error", err)
			continue
		}
		select {
		case <-readings:
		default:
		}
		supersede()
		latest, cancel := context.WithCancel(s.life)
		accepted, supersede = next, cancel
		readings <- reading{file: next, number: number, latest: latest}
	}
	supersede()
}

// accept finds what validation cannot. If there is nothing, it puts the file's tokens in force.
func (s *Server) accept(last, next *config.File) error {
	for _, key := range s.file.ChangedKeys(next) {
		if key == "database" || key == "schema" {
			return fmt.Errorf("%s: needs a restart, and the rest of the file may be meant for the other feed", key)
		}
	}
	// The listeners stay where they are, whatever the file says of them, and a file may have been cut short.
	if len(last.Tokens) > 0 && len(next.Tokens) == 0 {
		return errors.New("tokens: removing the last one would admit everybody, and needs a restart")
	}
	ctx, cancel := context.WithTimeout(s.life, checkWithin)
	defer cancel()
	err := s.tables.Check(ctx, last.Track, next.Track)
	// A lock or an outage is no fault of the file's. Tracking will meet it again, and report it.
	if errors.Is(err, feed.ErrInvalidTable) {
		return err
	}
	if len(next.Tokens) == 0 {
		return nil
	}
	nextAccess, err := newAccess(next)
	if err == nil {
		s.access.Store(nextAccess)
	}
	return err
}

// applier applies the keys that can take long, one file at a time.
type applier struct {
	*Server
	// applied is the last file whose live keys were wholly in force.
	applied *config.File
	// unsure lists the tracks that may or may not be installed, since a reload has ended midway.
	unsure []config.Track
	// sinks are those that run.
	sinks []connector.Sink
}

func (a *applier) reload(r reading) {
	err := a.apply(r.latest, r.file)
	if err != nil {
		if r.latest.Err() == nil {
			a.log.Error("the configuration was reloaded only in part; send SIGHUP to try again", "error", err)
		}
		return
	}
	waiting := slices.DeleteFunc(a.file.ChangedKeys(r.file), func(key string) bool { return slices.Contains(liveKeys, key) })
	if len(waiting) > 0 {
		a.log.Warn("these keys take effect only after a restart", "keys", strings.Join(waiting, ","))
	} else {
		a.inForce.Store(r.number)
	}
	a.log.Info("reloaded the configuration", "changed", strings.Join(a.applied.ChangedKeys(r.file), ","))
	a.applied, a.unsure = r.file, nil
}

func (a *applier) apply(ctx context.Context, next *config.File) error {
	if err := a.feed.SetRetention(next.Feed(a.log).Retention); err != nil {
		return err
	}
	var tracking error
	if len(a.unsure) > 0 || slices.Contains(a.applied.ChangedKeys(next), "track") {
		// A source has tokens too, and needs no table. If this fails, the next update tells why.
		_ = a.connectors.Update(next.Sources, a.sinks)
		tracking = a.track(ctx, next.Track)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	err := a.connectors.Update(next.Sources, next.Sinks)
	if err == nil {
		a.sinks = next.Sinks
	}
	return errors.Join(tracking, err)
}

func (a *applier) track(ctx context.Context, next []config.Track) error {
	ctx, cancel := context.WithTimeout(ctx, trackWithin)
	defer cancel()
	installed := slices.Concat(a.applied.Track, a.unsure)
	a.unsure = slices.Concat(installed, next)
	return a.tables.Update(ctx, installed, next)
}

func (s *Server) reportOutdated(ctx context.Context, t *telemetry) error {
	set := meter.New(t.meters, "github.com/outfeed/outfeed/cmd/outfeed")
	outdated := set.Gauge("outfeed.config.outdated", "1 while some of the configuration file is not in force.")
	stop, err := set.Watch(ctx, func(_ context.Context, o metric.Observer) {
		o.ObserveInt64(outdated, meter.Bit(s.inForce.Load() != s.readings.Load()))
	})
	s.onClose(stop)
	return err
}
