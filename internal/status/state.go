// Package status is the one account of a feed and of what surrounds it, with the verdict on it, as
// `outfeed status`, the dashboard and a Runner give it.
package status

import "time"

// State says how a consumer, a source or a sink is doing.
type State string

// The states. Idle, Active and Behind are what Running is for a consumer.
const (
	Idle    State = "idle"
	Active  State = "active"
	Behind  State = "behind"
	Running State = "running"
	// Standby waits for a lease.
	Standby State = "standby"
	// Retrying has failed, and tries again.
	Retrying State = "retrying"
	// Disconnected cannot reach its feed.
	Disconnected State = "disconnected"
	// Stuck has failed three times in a row.
	Stuck State = "stuck"
	// Stopped waits for an operator.
	Stopped State = "stopped"
	// Finished is a source that has read all that there is.
	Finished State = "finished"
	// Down means that no server runs it.
	Down State = "down"
)

const (
	stuckAttempts = 3
	behindAfter   = 10 * time.Second
	stuckAfter    = time.Minute
)

// Signs are the facts from which a state follows. The zero value is Running.
type Signs struct {
	Down, Stopped, Finished, Failing, Disconnected, Standby bool
	// Attempts counts a consumer's or a sink's failures in a row.
	Attempts int
}

// State judges the signs.
func (s Signs) State() State {
	switch {
	case s.Down:
		return Down
	case s.Stopped:
		return Stopped
	case s.Finished:
		return Finished
	case s.Attempts >= stuckAttempts:
		return Stuck
	case s.Failing:
		return Retrying
	case s.Disconnected:
		return Disconnected
	case s.Standby:
		return Standby
	}
	return Running
}

// ConsumerState judges a consumer, whose lag the feed knows, and which last moved some time ago.
func (s Signs) ConsumerState(lag Backlog, moved time.Duration) State {
	state := s.State()
	switch {
	case state == Down:
		return Disconnected
	case state != Running:
		return state
	case lag.Age() >= stuckAfter && moved >= stuckAfter:
		return Stuck
	case lag.Age() >= behindAfter || lag.More && lag.Events == 0:
		return Behind
	case lag.Events > 0:
		return Active
	}
	return Idle
}

// Severity is that of the alert for a source or a sink in this state, or Healthy.
func (s State) Severity() string {
	switch s {
	case Stuck, Stopped:
		return Critical
	case Retrying, Disconnected, Down:
		return Warning
	}
	return Healthy
}
