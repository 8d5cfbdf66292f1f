package projector

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/outfeed/outfeed/consumer"
	pb "github.com/outfeed/outfeed/proto/eventuous/projection"
)

// Target is the database that holds a projection and its checkpoint. As in a [consumer.Sink], a method
// tries once.
type Target interface {
	// Open prepares the place for checkpoints. If that is a [consumer.Store], it returns the store.
	Open(ctx context.Context) (*consumer.Store, error)
	// Load is [consumer.Sink.Load].
	Load(ctx context.Context, name string) (consumer.Checkpoint, error)
	// Apply is [consumer.Sink.Apply], with the operations to run, in order, in place of b.Events.
	Apply(ctx context.Context, b consumer.Batch, operations []Operation) error
}

// Transactional is a [Target] whose Apply commits all or nothing. It gets the operations for each of the
// producer's transactions together.
type Transactional interface {
	// MaxTransaction is [consumer.Traits.MaxTransaction].
	MaxTransaction() int
}

// MaxTransaction is the most events of one transaction that the SQL targets are sure to commit together.
const MaxTransaction = 10_000

// Operation is what the sidecar answered to an event. A target never sees an Ignore.
type Operation struct {
	Event consumer.Event
	// Message is Execute or one of the six MongoDB operations of package projection.
	Message proto.Message
	// Encoded is Message as the sidecar sent it, which has the order of its Structs' keys. If it is nil, they are sorted.
	Encoded []byte
}

// SQL returns the statement of an Execute. For any other operation its error blames the event.
func (o Operation) SQL() (string, error) {
	execute, ok := o.Message.(*pb.Execute)
	switch {
	case !ok:
		return "", consumer.Blame(o.Event, fmt.Errorf("the sidecar answered %s, but a SQL target takes only Execute and Ignore", proto.MessageName(o.Message)))
	case strings.TrimSpace(execute.GetSql()) == "":
		return "", consumer.Blame(o.Event, errors.New("the sidecar answered an Execute without SQL; to do nothing, answer Ignore"))
	case strings.ContainsRune(execute.GetSql(), 0):
		// SQLite would run the part before it.
		return "", consumer.Blame(o.Event, errors.New("the sidecar's SQL holds a NUL character"))
	}
	return execute.GetSql(), nil
}

// decode goes by what follows the last slash of the type URL, since sidecars put anything before it.
func decode(operation *anypb.Any) (proto.Message, error) {
	url := operation.GetTypeUrl()
	name := url[strings.LastIndexByte(url, '/')+1:]
	switch name {
	case "projection.Ignore", "projection.Execute", "projection.InsertOne", "projection.InsertMany",
		"projection.UpdateOne", "projection.UpdateMany", "projection.DeleteOne", "projection.DeleteMany":
	case "":
		return nil, errors.New("the sidecar's answer has no operation; to do nothing, answer Ignore")
	default:
		return nil, fmt.Errorf("the sidecar answered with the unknown operation %.200q", url)
	}
	messageType, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName(name))
	if err != nil {
		return nil, err
	}
	message := messageType.New().Interface()
	if err := proto.Unmarshal(operation.GetValue(), message); err != nil {
		return nil, fmt.Errorf("the sidecar's %s is malformed: %w", name, err)
	}
	return message, nil
}
