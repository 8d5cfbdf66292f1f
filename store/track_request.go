package store

import (
	"slices"

	"github.com/outfeed/outfeed/state/table"
)

// Request is a digest of what a process asks of a type. Replicas that disagree compare these.
type Request string

// mostRequests bounds the requests that a type remembers.
const mostRequests = 64

// request holds whatever a user can choose. A field that is added must be left out while it is zero,
// so that the stored digests stay valid.
type request struct {
	Columns    []string `json:"columns"`
	Tenant     string   `json:"tenant,omitempty"`
	SoftDelete string   `json:"soft_delete,omitempty"`
	Unset      string   `json:"unset,omitempty"`
	History    bool     `json:"history,omitempty"`
	NoBackfill bool     `json:"no_backfill,omitempty"`
	Where      string   `json:"where,omitempty"`
	Changes    bool     `json:"changes,omitempty"`
}

// RequestOf returns the digest of def with t's options.
func RequestOf(t Track, def table.Definition) Request {
	return Request(digest(toJSON(request{
		Columns:    slices.Sorted(slices.Values(def.Columns)),
		Tenant:     def.Tenant,
		SoftDelete: def.SoftDelete,
		Unset:      def.Unset,
		History:    t.History,
		NoBackfill: t.NoBackfill,
		Where:      def.Where,
		Changes:    def.Changes,
	})))
}

// Request returns the digest of the definition that holds.
func (t Track) Request() Request { return RequestOf(t, t.Table.Definition()) }

// Precedes reports whether the type was first given r before the definition that holds.
func (t Track) Precedes(r Request) bool {
	i := slices.Index(t.requests, r)
	return i >= 0 && i < slices.Index(t.requests, t.Request())
}

// Follows reports whether the type was first given r after the definition that holds.
func (t Track) Follows(r Request) bool {
	return slices.Index(t.requests, r) > slices.Index(t.requests, t.Request())
}

// requestsWith returns the stored requests, ending with want's if that is new.
func (t Track) requestsWith(want Track) []Request {
	requests := slices.Clone(t.requests)
	for _, track := range []Track{t, want} {
		if track.Table != nil && !slices.Contains(requests, track.Request()) {
			requests = append(requests, track.Request())
		}
	}
	return requests[max(0, len(requests)-mostRequests):]
}
