package connector

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/outfeed/outfeed/internal/meter"
	"github.com/outfeed/outfeed/internal/reporting"
	"github.com/outfeed/outfeed/internal/status"
)

// Status holds the sources and sinks of every replica, and the number of each consumer's dead letters.
type Status = status.ConnectorStatus

// Connector is how a source or a sink is doing.
type Connector = status.Connector

// State is that of a [Connector].
type State = status.State

// The states, which docs/monitoring.md describes.
const (
	Running      = status.Running
	Standby      = status.Standby
	Retrying     = status.Retrying
	Disconnected = status.Disconnected
	Stuck        = status.Stuck
	Stopped      = status.Stopped
	Finished     = status.Finished
	Down         = status.Down
)

// Start is a place in history: where the feed stood at Since if that is set, and else after the id After.
type Start = status.Start

// Replay is a sink's latest replay, with its position and counts.
type Replay = status.Replay

// The states of a [Replay].
const (
	ReplayRunning   = status.ReplayRunning
	ReplayFinished  = status.ReplayFinished
	ReplayCancelled = status.ReplayCancelled
	ReplayFailed    = status.ReplayFailed
)

// Status tells of the connectors of every replica, by id. It changes nothing.
func (r *Runner) Status(ctx context.Context) (Status, error) {
	all, err := r.reports.read(ctx, r.current.Load())
	if err != nil {
		return Status{}, err
	}
	store, current, err := r.states.attach(ctx)
	if err != nil {
		return Status{}, err
	}
	if current {
		if err := r.addStates(ctx, all); err != nil {
			return Status{}, err
		}
	}
	counts, err := countLetters(ctx, store)
	if err != nil {
		return Status{}, err
	}
	var s Status
	for _, key := range slices.SortedFunc(maps.Keys(all), func(a, b reporting.Key) int { return cmp.Compare(a.Name, b.Name) }) {
		c := all[key]
		if key.Owner == string(SourceRole) {
			s.Sources = append(s.Sources, c)
			continue
		}
		if _, local := counts[c.ID]; !local {
			counts[c.ID] = int(c.DeadLetters)
		}
		c.DeadLetters = int64(counts[c.ID])
		s.Sinks = append(s.Sinks, c)
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if counts[name] > 0 {
			s.DeadLetters = append(s.DeadLetters, status.LetterCount{Consumer: name, Count: int64(counts[name])})
		}
	}
	return s, nil
}

// addStates lays the stored stops and replays over the reports.
func (r *Runner) addStates(ctx context.Context, all map[reporting.Key]Connector) error {
	states, err := r.states.all(ctx)
	for _, state := range states {
		key := reporting.Key{Owner: string(SinkRole), Name: state.Sink}
		c, known := all[key]
		if !known {
			continue
		}
		if state.stopped() {
			state.Stop.describe(&c)
		}
		if state.stopped() && c.State != Down {
			c.State, c.Since = Stopped, c.LastErrorAt
		}
		if state.Replay.Token != "" {
			c.Replay = new(state.Replay.describe())
		}
		all[key] = c
	}
	return err
}

// metricWords has, for each role, the values of the label state and the states that each stands for.
var metricWords = map[Role]map[string][]State{
	SinkRole: {
		"standby": {Standby}, "running": {Running}, "disconnected": {Disconnected}, "blocked": {Retrying, Stuck}, "stopped": {Stopped},
	},
	SourceRole: {"running": {Running}, "retrying": {Retrying}, "failed": {Stopped}, "finished": {Finished}},
}

// watchMetrics gives every state a series, so that a rule can average one over time.
func (r *Runner) watchMetrics(ctx context.Context) (stop func(), err error) {
	set := meter.New(r.config.MeterProvider, "github.com/outfeed/outfeed/connector")
	states := map[Role]metric.Int64Observable{
		SinkRole:   set.Gauge("outfeed.sink.state", "1 for the state that a sink is in on this replica, and 0 for the others."),
		SourceRole: set.Gauge("outfeed.source.state", "1 for the state that a source is in on this replica, and 0 for the others."),
	}
	totals := map[Role]metric.Int64Observable{
		SinkRole:   set.Total("outfeed.sink.failures", "How often a sink ended with an error."),
		SourceRole: set.Total("outfeed.source.failures", "How often a source ended with an error."),
	}
	return set.Watch(ctx, func(_ context.Context, o metric.Observer) {
		for _, w := range r.current.Load().list {
			c, failures := w.describe()
			id := attribute.String(string(w.role), w.id)
			o.ObserveInt64(totals[w.role], failures, metric.WithAttributes(id))
			for word, meant := range metricWords[w.role] {
				o.ObserveInt64(states[w.role], meter.Bit(slices.Contains(meant, c.State)), metric.WithAttributes(id, attribute.String("state", word)))
			}
		}
	})
}
