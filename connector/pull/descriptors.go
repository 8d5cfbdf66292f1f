package pull

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bufbuild/protocompile"
	"github.com/jhump/protoreflect/v2/grpcreflect"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/outfeed/outfeed/internal/rpcerr"
)

const reflectionTimeout = 30 * time.Second

// catalog is where descriptors come from.
type catalog interface {
	services(ctx context.Context) ([]protoreflect.FullName, error)
	// find returns nil if there is no such name.
	find(ctx context.Context, name protoreflect.FullName) (protoreflect.Descriptor, error)
}

func findMethod(ctx context.Context, c catalog, name string) (protoreflect.MethodDescriptor, error) {
	name = strings.TrimPrefix(name, "/")
	cut := strings.LastIndexAny(name, "/.")
	serviceName, methodName := protoreflect.FullName(name[:max(cut, 0)]), protoreflect.Name(name[cut+1:])
	var found protoreflect.Descriptor
	if serviceName.IsValid() {
		var err error
		if found, err = c.find(ctx, serviceName); err != nil {
			return nil, err
		}
	}
	service, ok := found.(protoreflect.ServiceDescriptor)
	if !ok {
		names, err := c.services(ctx)
		if err != nil {
			return nil, err
		}
		slices.Sort(names)
		return nil, fmt.Errorf("method: want SERVICE/METHOD, and there is no service %q; the services are %s", serviceName, joined(names))
	}
	var usable []protoreflect.Name
	for i := range service.Methods().Len() {
		if m := service.Methods().Get(i); !m.IsStreamingClient() {
			usable = append(usable, m.Name())
		}
	}
	switch method := service.Methods().ByName(methodName); {
	case method == nil:
		return nil, fmt.Errorf("method: %s has no method %q; those that can be pulled are %s", serviceName, methodName, joined(usable))
	case method.IsStreamingClient():
		return nil, fmt.Errorf("method: %s is client-streaming; the methods of %s that can be pulled are %s", methodName, serviceName, joined(usable))
	default:
		return method, nil
	}
}

func joined[T ~string](names []T) string {
	if len(names) == 0 {
		return "none"
	}
	var b strings.Builder
	for _, name := range names {
		b.WriteString(", " + string(name))
	}
	return b.String()[2:]
}

// reflection asks a server.
type reflection struct{ conn grpc.ClientConnInterface }

func ask[T any](ctx context.Context, r reflection, question func(*grpcreflect.Client) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, reflectionTimeout)
	defer cancel()
	client := grpcreflect.NewClientAuto(ctx, r.conn)
	defer client.Reset()
	answer, err := question(client)
	switch {
	case err != nil && ctx.Err() != nil:
		err = status.FromContextError(ctx.Err()).Err()
	case rpcerr.Of(err) == rpcerr.Missing:
		err = errors.New("the server has no reflection; set protos or descriptor_set")
	}
	return answer, err
}

func (r reflection) services(ctx context.Context) ([]protoreflect.FullName, error) {
	return ask(ctx, r, (*grpcreflect.Client).ListServices)
}

func (r reflection) find(ctx context.Context, name protoreflect.FullName) (protoreflect.Descriptor, error) {
	return ask(ctx, r, func(client *grpcreflect.Client) (protoreflect.Descriptor, error) {
		file, err := client.FileContainingSymbol(name)
		if grpcreflect.IsElementNotFoundError(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		known := files{new(protoregistry.Files)}
		if err := known.RegisterFile(file); err != nil {
			return nil, err
		}
		return known.find(ctx, name)
	})
}

// files are descriptors from the disk.
type files struct{ *protoregistry.Files }

func (f files) services(context.Context) (names []protoreflect.FullName, _ error) {
	for file := range f.RangeFiles {
		for i := range file.Services().Len() {
			names = append(names, file.Services().Get(i).FullName())
		}
	}
	return names, nil
}

func (f files) find(_ context.Context, name protoreflect.FullName) (protoreflect.Descriptor, error) {
	found, _ := f.FindDescriptorByName(name) // the only error is that it is not there
	return found, nil
}

func (f files) addWithImports(file protoreflect.FileDescriptor) error {
	if _, err := f.FindFileByPath(file.Path()); err == nil {
		return nil
	}
	for i := range file.Imports().Len() {
		if err := f.addWithImports(file.Imports().Get(i).FileDescriptor); err != nil {
			return err
		}
	}
	return f.RegisterFile(file)
}

func readDescriptorSet(path string) (files, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return files{}, fmt.Errorf("descriptor_set: %w", err)
	}
	var set descriptorpb.FileDescriptorSet
	var known files
	if err = proto.Unmarshal(data, &set); err == nil {
		known.Files, err = protodesc.NewFiles(&set)
	}
	if err != nil {
		return known, fmt.Errorf("descriptor_set: %w; make the file with buf build -o FILE, or protoc --include_imports -o FILE", err)
	}
	return known, nil
}

func compileProtos(ctx context.Context, paths, importPaths []string) (files, error) {
	roots := slices.Clone(importPaths)
	if len(roots) == 0 {
		for _, path := range paths {
			roots = append(roots, filepath.Dir(path))
		}
		roots = append(roots, ".")
	}
	names := make([]string, len(paths))
	for i, path := range paths {
		names[i] = importName(path, roots)
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{ImportPaths: roots})}
	compiled, err := compiler.Compile(ctx, names...)
	if errors.Is(err, os.ErrNotExist) {
		return files{}, fmt.Errorf("protos: %w; import_paths names the folders to look in, now %s", err, joined(roots))
	}
	known := files{new(protoregistry.Files)}
	for i := 0; err == nil && i < len(compiled); i++ {
		err = known.addWithImports(compiled[i])
	}
	if err != nil {
		return known, fmt.Errorf("protos: %w", err)
	}
	return known, nil
}

// importName is the name by which other files would import path. A path under no root is such a name already.
func importName(path string, roots []string) string {
	absolute, _ := filepath.Abs(path) // without a working folder, the path is under no root
	for _, root := range roots {
		root, _ = filepath.Abs(root)
		if name, err := filepath.Rel(root, absolute); err == nil && filepath.IsLocal(name) {
			if _, err := os.Stat(path); err == nil {
				return filepath.ToSlash(name)
			}
		}
	}
	return path
}
