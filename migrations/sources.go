package migrations

// Sources holds the offsets, leases, remembered keys and rejected events of sources, beside the feed.
const Sources Set = "sources"
