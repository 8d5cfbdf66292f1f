// Package erased defines how an event that erasure has emptied is stored, in the feed and as a dead letter.
package erased

// Metadata stands in the metadata column of such an event, so the mark costs other events nothing.
// No append can store it, because an appended event's metadata has only strings.
const Metadata = `{"outfeed.erased":null}`

// EventType is that of the event that erasure appends for each entity. It has the mark too, which tells it
// from a user's event of that type.
const EventType = "erased"
