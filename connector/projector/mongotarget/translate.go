package mongotarget

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/outfeed/outfeed/connector/internal/eventuous"
	"github.com/outfeed/outfeed/connector/projector"
	pb "github.com/outfeed/outfeed/proto/eventuous/projection"
)

const maxDocumentBytes = 16 << 20

// translate returns the writes of an operation. It refuses what the driver would, since the driver's
// refusal does not say which write of a bulk it means.
func translate(operation projector.Operation) ([]mongo.WriteModel, error) {
	var c converter
	var writes []mongo.WriteModel
	insert := func(documents ...*structpb.Struct) {
		for i, document := range documents {
			writes = append(writes, mongo.NewInsertOneModel().SetDocument(c.document(document, operation, i)))
		}
	}
	switch m := operation.Message.(type) {
	case *pb.InsertOne:
		insert(m.GetDocument())
	case *pb.InsertMany:
		insert(m.GetDocuments()...)
	case *pb.UpdateOne:
		writes = append(writes, mongo.NewUpdateOneModel().SetFilter(c.filter(m.GetFilter())).SetUpdate(c.update(m.GetUpdate())).SetUpsert(true))
	case *pb.UpdateMany:
		writes = append(writes, mongo.NewUpdateManyModel().SetFilter(c.filter(m.GetFilter())).SetUpdate(c.update(m.GetUpdate())).SetUpsert(true))
	case *pb.DeleteOne:
		writes = append(writes, mongo.NewDeleteOneModel().SetFilter(c.filter(m.GetFilter())))
	case *pb.DeleteMany:
		writes = append(writes, mongo.NewDeleteManyModel().SetFilter(c.filter(m.GetFilter())))
	default:
		return nil, fmt.Errorf("the sidecar answered %s, which a MongoDB target does not take", proto.MessageName(m))
	}
	if c.err != nil {
		return nil, fmt.Errorf("the sidecar's %s: %w", proto.MessageName(operation.Message), c.err)
	}
	return writes, nil
}

// converter reads Structs as extended JSON, and keeps the first error.
type converter struct{ err error }

func (c *converter) fail(field string, err error) {
	if c.err == nil && err != nil {
		c.err = fmt.Errorf("%s: %w", field, err)
	}
}

func (c *converter) parse(field string, s *structpb.Struct) (d bson.D) {
	// A filter that was forgotten must not match every document.
	if s == nil {
		c.fail(field, errors.New("is missing"))
		return nil
	}
	text, err := protojson.Marshal(s)
	if err == nil {
		err = bson.UnmarshalExtJSON(text, false, &d)
	}
	c.fail(field, err)
	return d
}

func (c *converter) encode(field string, d bson.D) bson.Raw {
	raw, err := bson.Marshal(append(bson.D{}, d...))
	if len(raw) > maxDocumentBytes {
		err = errors.New("exceeds MongoDB's 16 MiB")
	}
	c.fail(field, err)
	return raw
}

func (c *converter) filter(s *structpb.Struct) bson.Raw {
	return c.encode("filter", c.parse("filter", s))
}

func (c *converter) update(s *structpb.Struct) bson.Raw {
	d := c.parse("update", s)
	if len(d) == 0 || slices.ContainsFunc(d, func(e bson.E) bool { return !strings.HasPrefix(e.Key, "$") }) {
		c.fail("update", errors.New("must consist of operators, such as $set"))
	}
	return c.encode("update", d)
}

// document gives a document without an _id one that is the same on every delivery of its event.
func (c *converter) document(s *structpb.Struct, operation projector.Operation, index int) bson.Raw {
	d := c.parse("document", s)
	if !slices.ContainsFunc(d, func(e bson.E) bool { return e.Key == "_id" }) {
		sum := sha256.Sum256(fmt.Appendf(nil, "%s %d", eventuous.ID(operation.Event), index))
		id := bson.NewObjectIDFromTimestamp(operation.Event.Time)
		copy(id[4:], sum[:])
		d = slices.Insert(d, 0, bson.E{Key: "_id", Value: id})
	}
	return c.encode("document", d)
}
