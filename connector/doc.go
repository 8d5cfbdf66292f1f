// Package connector runs sources, which bring events into a feed, and sinks, which deliver them elsewhere.
//
// A [Kind] says how to make one from its config. The packages below this one each hold a kind, and a
// [SinkKind] or a [SourceKind] of your own goes into the same list. A [Runner] does the rest: it restarts
// what fails, lets one replica deliver for each sink, renames events, sets dead letters aside, and replays
// and rewinds. Give it to api.WithConnectors for the status and the dashboard.
//
// This package links no kind, and so no broker's client.
package connector
