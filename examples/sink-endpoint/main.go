// Command sink-endpoint receives the events of a `kind: grpc` sink, and prints one line for each.
//
//	go run ./examples/sink-endpoint &
//	outfeed serve --config examples/sink-endpoint/outfeed.yaml
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"

	"google.golang.org/grpc"

	pb "github.com/outfeed/outfeed/proto/eventuous/grpcprojection"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:5001", "the address to listen on")
	dir := flag.String("dir", ".", "the folder for checkpoints")
	flag.Parse()

	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer()
	pb.RegisterProjectionServer(server, endpoint{dir: *dir})
	log.Println("listening on", listener.Addr())
	log.Fatal(server.Serve(listener))
}

type endpoint struct {
	pb.UnimplementedProjectionServer
	dir string
}

// Project may be called for several partitions at once. After an error, or a crash on either side, the
// same events come again with the same EventId.
func (endpoint) Project(_ context.Context, request *pb.ProjectRequest) (*pb.ProjectResponse, error) {
	for _, e := range request.GetEvents() {
		payload, err := json.Marshal(e.GetEventPayload().AsMap())
		if err != nil {
			return nil, err
		}
		fmt.Printf("%d %q %q %s\n", e.GetPosition(), e.GetEventType(), e.GetStream(), payload)
	}
	return &pb.ProjectResponse{}, nil
}

func (e endpoint) GetCheckpoint(_ context.Context, request *pb.GetCheckpointRequest) (*pb.GetCheckpointResponse, error) {
	text, err := os.ReadFile(e.file(request.GetCheckpointId()))
	if errors.Is(err, fs.ErrNotExist) {
		return &pb.GetCheckpointResponse{}, nil // from the beginning
	} else if err != nil {
		return nil, err
	}
	var position int64
	if _, err := fmt.Sscan(string(text), &position); err != nil {
		return nil, err
	}
	return &pb.GetCheckpointResponse{Checkpoint: &pb.GetCheckpointResponse_Position{Position: position}}, nil
}

func (e endpoint) StoreCheckpoint(_ context.Context, request *pb.StoreCheckpointRequest) (*pb.StoreCheckpointResponse, error) {
	file := e.file(request.GetCheckpointId())
	if err := os.WriteFile(file+".new", strconv.AppendInt(nil, request.GetPosition(), 10), 0o644); err != nil {
		return nil, err
	}
	return &pb.StoreCheckpointResponse{}, os.Rename(file+".new", file)
}

func (e endpoint) file(id string) string {
	return filepath.Join(e.dir, url.PathEscape(id)+".checkpoint")
}
