package main

import (
	_ "google.golang.org/grpc/encoding/gzip" // for publishers that compress

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/connector/grpcsink"
	"github.com/outfeed/outfeed/connector/ingest"
	"github.com/outfeed/outfeed/connector/kafkasink"
	"github.com/outfeed/outfeed/connector/mirrorsink"
	"github.com/outfeed/outfeed/connector/natssink"
	"github.com/outfeed/outfeed/connector/projector"
	"github.com/outfeed/outfeed/connector/projector/anytarget"
	"github.com/outfeed/outfeed/connector/pull"
	"github.com/outfeed/outfeed/connector/webhooksink"
)

// kinds are the sources and sinks that the binary offers.
var kinds = []connector.Kind{
	ingest.Kind,
	pull.Kind,
	grpcsink.Kind,
	kafkasink.Kind,
	mirrorsink.Kind,
	natssink.Kind,
	projector.Kind(anytarget.ByURL{}),
	webhooksink.Kind,
}
