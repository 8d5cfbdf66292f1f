package pull

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/outfeed/outfeed/connector/grpcpull"
	"github.com/outfeed/outfeed/internal/check"
)

// plan is a configuration that has been checked against the method's descriptors.
type plan struct {
	id     string
	config Config
	codec  codec
	newer  *newer
	method protoreflect.MethodDescriptor
	// fullName is the method as gRPC names it.
	fullName   string
	partitions []string
	requests   map[string]*dynamicpb.Message

	unpack           path
	names            [len(nameKeys)]*pick
	dedupKey, offset *pick
	offsetTo         path
}

// pick is a value of an event. Its path starts at the event's element, unless it is of the response.
type pick struct {
	path
	ofResponse, partition bool
}

// local reports whether the descriptors are in files, so that plan needs no connection.
func (c Config) local() bool { return len(c.Protos) > 0 || c.DescriptorSet != "" }

// plan finds the method, by reflection on conn unless c is local, and checks the requests and paths
// against it. An error that is a gRPC status is the server's; any other begins with the key at fault.
func (c Config) plan(ctx context.Context, id string, conn grpc.ClientConnInterface) (*plan, error) {
	var source catalog = reflection{conn}
	var err error
	if c.DescriptorSet != "" {
		source, err = readDescriptorSet(c.DescriptorSet)
	} else if len(c.Protos) > 0 {
		source, err = compileProtos(ctx, c.Protos, c.ImportPaths)
	}
	if err != nil {
		return nil, err
	}
	method, err := findMethod(ctx, source, c.Method)
	if err != nil {
		return nil, err
	}
	p := &plan{
		id: id, config: c, codec: codec{source, new(sync.Map)}, method: method,
		fullName: fmt.Sprintf("/%s/%s", method.Parent().FullName(), method.Name()), requests: map[string]*dynamicpb.Message{},
	}
	p.newer = &newer{codec: p.codec, asked: map[string]time.Time{}}
	if err := errors.Join(p.planRequests(ctx), p.planEvents()); err != nil {
		return nil, err
	}
	return p, p.planOffset()
}

func (p *plan) planRequests(ctx context.Context) error {
	partitions := p.config.Partitions
	if partitions == nil {
		partitions = []Partition{{Name: grpcpull.DefaultPartition}}
	}
	if _, err := messageJSON(p.method.Input(), p.config.Request); err != nil {
		return check.Under("request", err)
	}
	for i, partition := range partitions {
		request, err := p.codec.request(ctx, p.method.Input(), p.config.Request, partition.Request)
		if err != nil && partition.Request == nil {
			return check.Under("request", err)
		} else if err != nil {
			return check.Under(fmt.Sprintf("partitions[%d].request", i), err)
		}
		p.partitions, p.requests[partition.Name] = append(p.partitions, partition.Name), request
	}
	return nil
}

func (p *plan) planEvents() (err error) {
	if p.config.Unpack != "" {
		if p.unpack, err = parsePath(p.method.Output(), strings.TrimPrefix(p.config.Unpack, "$.")); err != nil {
			return check.Under("unpack", err)
		}
		if last := p.unpack.last(); last.target().Message() == nil || last.many() && last.field.IsMap() {
			return fmt.Errorf("unpack: %s is neither a message nor a list of messages", last.field.Name())
		}
	}
	var errs []error
	for i, text := range p.config.Fields.all() {
		p.names[i], err = p.parsePick(*text)
		if name := p.names[i]; err == nil && name != nil && !name.partition {
			if len(name.path) == 0 {
				err = errors.New("want a single value, not the whole response")
			} else if target := name.last().target(); compound(target) {
				err = fmt.Errorf("%s is a message; %s", name.last().field.Name(), fieldsOf(target.Message()))
			}
		}
		errs = append(errs, check.Under("fields."+nameKeys[i], err))
	}
	p.dedupKey, err = p.parsePick(p.config.DedupKey)
	if err == nil && p.dedupKey != nil && p.dedupKey.partition {
		err = errors.New("want a field that tells events apart")
	}
	return errors.Join(append(errs, check.Under("dedup_key", err))...)
}

// parsePick returns nil for no text.
func (p *plan) parsePick(text string) (*pick, error) {
	switch text {
	case "":
		return nil, nil
	case "$":
		return &pick{ofResponse: true}, nil
	case "$partition":
		return &pick{partition: true}, nil
	}
	text, ofResponse := strings.CutPrefix(text, "$.")
	in := p.method.Output()
	if p.unpack != nil && !ofResponse {
		in = p.unpack.last().target().Message()
	}
	found, err := parsePath(in, text)
	if err != nil && in != p.method.Output() {
		return nil, fmt.Errorf("%w (with unpack, a path of the response begins with $.)", err)
	} else if err != nil {
		return nil, err
	}
	return &pick{path: found, ofResponse: ofResponse || p.unpack == nil}, single(found)
}

func single(p path) error {
	if last := p.last(); last.many() {
		return fmt.Errorf("%s holds many values: pick one, as in %[1]s[0] or %[1]s[KEY]", last.field.Name())
	}
	return nil
}

func (p *plan) planOffset() (err error) {
	offset := p.config.Offset
	if offset == nil {
		return nil
	}
	if p.offset, err = p.parsePick(offset.From); err != nil {
		return check.Under("offset.from", err)
	} else if p.offset == nil || len(p.offset.path) == 0 {
		return fmt.Errorf("offset.from: want a field; %s", fieldsOf(p.method.Output()))
	}
	if p.offsetTo, err = parsePath(p.method.Input(), offset.To); err == nil {
		err = single(p.offsetTo)
	}
	if err != nil {
		return check.Under("offset.to", err)
	}
	target := p.offsetTo.last().target()
	switch from, to := sortOf(p.offset.last().target()), sortOf(target); {
	case to == "bool", to == "enum", target.Kind() == protoreflect.FloatKind:
		return fmt.Errorf("offset.to: a field of type %s cannot hold an offset", target.Kind())
	case offset.Inclusive && from != "integer":
		return fmt.Errorf("offset.inclusive: needs an integer, and this offset is of type %s; drop the repeats with dedup_key instead", from)
	case from != to && !convertible[[2]string{from, to}]:
		return fmt.Errorf("offset.to: is of type %s, but offset.from is of type %s", to, from)
	}
	sample := target.Default()
	if target.Message() != nil {
		sample = protoreflect.ValueOfMessage(dynamicpb.NewMessage(target.Message()))
	} else if target.IsList() {
		sample = dynamicpb.NewMessage(target.ContainingMessage()).NewField(target).List().NewElement()
	}
	for _, name := range p.partitions {
		if err := p.offsetTo.set(proto.Clone(p.requests[name]).ProtoReflect(), sample); err != nil {
			return fmt.Errorf("offset.to: in partition %s, %w", name, err)
		}
	}
	return nil
}

// convertible holds the sorts of offset whose text also fits a field of another sort.
var convertible = map[[2]string]bool{
	{"integer", "string"}: true, {"string", "integer"}: true,
	{"google.protobuf.Timestamp", "string"}: true, {"string", "google.protobuf.Timestamp"}: true,
	{"google.protobuf.Value", "string"}: true, {"google.protobuf.Value", "integer"}: true,
}
