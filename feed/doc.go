// Package feed is what a producer embeds to publish its changes from its own database.
//
// To start, [Open] the feed on the service's GORM handle and keep [Feed.Run] running.
//
// To publish a table's changes, [Feed.Track] it. To publish anything else, [Feed.Append] events in the
// transaction that makes the change, and tell [Feed.Resolve] how to find the entities' state.
//
// To serve other processes, register package api on a gRPC server. To follow the feed in this process,
// [Feed.Subscribe].
//
// To keep the feed from growing for ever, set [Config.Retention]. To remove personal data, [Feed.Erase].
//
// To test code that publishes, use package feedtest.
package feed
