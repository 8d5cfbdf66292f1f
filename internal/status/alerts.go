package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// The values of Health and Severity.
const (
	Healthy = "ok"
	// Warning needs a look.
	Warning = "warning"
	// Critical means that events do not flow, and may not until somebody acts.
	Critical = "critical"
)

// Alert is one reason why a feed is not healthy.
type Alert struct {
	Severity string `json:"severity"`
	// Kind is "feed", "type", "pattern", "table", "consumer", "source", "sink" or "dead_letters".
	Kind    string `json:"kind"`
	Name    string `json:"name"`
	Message string `json:"message"`
}

// Limits are the ages at which waiting becomes an alert.
type Limits struct {
	// Lag is for a consumer's oldest unhandled event, and Wait for the oldest event without an id.
	Lag, Wait time.Duration
}

// DefaultLimits are those of the dashboard.
var DefaultLimits = Limits{Lag: time.Minute, Wait: 10 * time.Second}

// Judge sets Health and Alerts.
func (s *Status) Judge(limits Limits) {
	s.Health, s.Alerts = Healthy, []Alert{}
	raise := func(severity, kind, name, format string, args ...any) {
		s.Alerts = append(s.Alerts, Alert{severity, kind, name, fmt.Sprintf(format, args...)})
	}
	if w := *s.Waiting; w.Events > 0 && w.Age() >= limits.Wait {
		raise(Critical, "feed", s.Name, "has %s without an id, the oldest from %s ago: is a server running?", Events(w), Age(w.Age()))
	}
	for _, t := range s.Types {
		if t.Problem != "" {
			raise(Critical, "type", t.Name, "may miss changes: %s", t.Problem)
		}
		if t.Disagreement != "" {
			raise(Warning, "type", t.Name, "has two definitions: %s", t.Disagreement)
		}
	}
	for _, w := range s.PatternWarnings {
		if w.Table == "" {
			raise(Warning, "pattern", w.Pattern, "%s", w.Message)
		} else {
			raise(Warning, "table", w.Table, "%s", w.Message)
		}
	}
	troubled := map[string]bool{} // the sinks of this feed, which are consumers too
	connector := func(kind string, c Connector) bool {
		severity := c.State.Severity()
		switch {
		case c.State == Down:
			raise(severity, kind, c.ID, "is down: no server runs it")
		case severity != Healthy:
			raise(severity, kind, c.ID, "is %s%s", c.State, cause(c.LastError))
		}
		return severity != Healthy
	}
	for _, c := range s.Sources {
		connector("source", c)
	}
	for _, c := range s.Sinks {
		troubled[c.ID] = connector("sink", c) && !c.Remote
		if c.Warning != "" {
			raise(Warning, "sink", c.ID, "may wait in vain: %s", c.Warning)
		}
	}
	names := s.consumerNames()
	for _, c := range s.Consumers {
		is := "is"
		if !c.Connection && names[c.Name] > 1 {
			is = c.token() + " is"
		}
		switch lag := c.Lag; {
		case c.Owner == "" && troubled[c.Name]:
		case c.State == Stuck && c.Attempts > 0:
			raise(Critical, "consumer", c.Name, "%s stuck after id %d%s", is, c.Checkpoint, cause(c.LastError))
		case c.State == Stuck:
			raise(Critical, "consumer", c.Name, "%s stuck after id %d: it reports no error, but has had %s to handle for %s", is, c.Checkpoint, Events(lag), Age(lag.Age()))
		case c.State == Disconnected && !c.Connection:
			raise(Warning, "consumer", c.Name, "%s disconnected, with %s to handle", is, Events(lag))
		case lag.Events > 0 && lag.Age() >= limits.Lag:
			raise(Warning, "consumer", c.Name, "%s behind by %s and %s", is, Events(lag), Age(lag.Age()))
		}
	}
	for _, l := range s.DeadLetters {
		raise(Warning, "dead_letters", l.Consumer, "has given up on %s", Events(Backlog{Events: l.Count}))
	}
	slices.SortStableFunc(s.Alerts, func(a, b Alert) int { return cmp.Compare(a.Severity, b.Severity) }) // critical first
	if len(s.Alerts) > 0 {
		s.Health = s.Alerts[0].Severity
	}
}

// consumerNames counts the consumers of each name, which different tokens may share.
func (s *Status) consumerNames() map[string]int {
	names := map[string]int{}
	for _, c := range s.Consumers {
		names[c.Name]++
	}
	return names
}

func (c Consumer) token() string {
	if c.Owner == "" {
		return "(no token)"
	}
	return "(token " + c.Owner + ")"
}

func cause(err string) string {
	if err == "" {
		return ""
	}
	return ": " + err
}

// Events puts a count in words.
func Events(b Backlog) string {
	switch {
	case b.More:
		return fmt.Sprintf("%d+ events", b.Events)
	case b.Events == 1:
		return "1 event"
	}
	return fmt.Sprintf("%d events", b.Events)
}

// Age puts a duration in its one or two largest units.
func Age(d time.Duration) string {
	switch s := int64(max(d, 0).Seconds()); {
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	case s < 86400:
		return fmt.Sprintf("%dh%02dm", s/3600, s/60%60)
	default:
		return fmt.Sprintf("%dd%02dh", s/86400, s/3600%24)
	}
}
