package server

import (
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/reflection"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	reflectionv1alpha "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// registerReflection describes the server's services. No .proto file declares
// an alias, so each gets one made up for it; grpcurl could not call it otherwise.
func registerReflection(server *grpc.Server, aliases []string) error {
	var files aliasFiles
	for _, alias := range aliases {
		file, err := aliasFile(protoreflect.FullName(alias))
		if err == nil {
			err = files.own.RegisterFile(file)
		}
		if err != nil {
			return fmt.Errorf("service alias %s: %w", alias, err)
		}
	}
	options := reflection.ServerOptions{Services: server, DescriptorResolver: &files}
	reflectionv1.RegisterServerReflectionServer(server, reflection.NewServerV1(options))
	reflectionv1alpha.RegisterServerReflectionServer(server, reflection.NewServer(options))
	return nil
}

func aliasFile(alias protoreflect.FullName) (protoreflect.FileDescriptor, error) {
	contract := outfeedv1.File_outfeed_v1_event_service_proto
	service := protodesc.ToServiceDescriptorProto(contract.Services().ByName("EventService"))
	service.Name = new(string(alias.Name()))
	return protodesc.NewFile(&descriptorpb.FileDescriptorProto{
		Name:       new("outfeed/alias/" + string(alias) + ".proto"),
		Syntax:     new("proto3"),
		Package:    new(string(alias.Parent())),
		Dependency: []string{contract.Path()},
		Service:    []*descriptorpb.ServiceDescriptorProto{service},
	}, protoregistry.GlobalFiles)
}

// aliasFiles finds the aliases' files, and then those linked into the program.
type aliasFiles struct{ own protoregistry.Files }

func (f *aliasFiles) FindFileByPath(path string) (protoreflect.FileDescriptor, error) {
	if file, err := f.own.FindFileByPath(path); err == nil {
		return file, nil
	}
	return protoregistry.GlobalFiles.FindFileByPath(path)
}

func (f *aliasFiles) FindDescriptorByName(name protoreflect.FullName) (protoreflect.Descriptor, error) {
	if descriptor, err := f.own.FindDescriptorByName(name); err == nil {
		return descriptor, nil
	}
	return protoregistry.GlobalFiles.FindDescriptorByName(name)
}
