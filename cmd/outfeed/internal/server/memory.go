package server

import (
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
)

// ballast returns memory that is never touched. It spaces out a server's garbage collections, which
// on a heap of a few megabytes would otherwise run all through a replay.
func ballast() []byte { return make([]byte, 16<<20) }

// SizeGRPCBuffers changes the whole process, and must come before any use of gRPC. That clears a whole
// buffer for each message, and by default has no size between 32 KiB and 1 MiB, which is where batches lie.
func SizeGRPCBuffers() {
	pool, err := mem.NewBinaryTieredBufferPool(8, 12, 14, 15, 16, 17, 18, 19, 20)
	if err == nil {
		experimental.SetDefaultBufferPool(pool)
	}
}
