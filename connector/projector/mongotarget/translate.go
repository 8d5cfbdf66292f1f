package mongotarget

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"google.golang.org/protobuf/proto"

	"github.com/outfeed/outfeed/connector/internal/eventuous"
	"github.com/outfeed/outfeed/connector/projector"
	pb "github.com/outfeed/outfeed/proto/eventuous/projection"
)

const maxDocumentBytes = 16 << 20

// The numbers of the operations' fields.
const (
	documentField = 1
	filterField   = 1
	updateField   = 2
)

// translate returns the writes of an operation. It refuses what the driver would, since the driver's
// refusal does not say which write of a bulk it means.
func translate(operation projector.Operation) ([]write, error) {
	var c converter
	var writes []write
	encoded := wire(operation.Encoded)
	if encoded == nil {
		encoded, c.err = proto.MarshalOptions{Deterministic: true}.Marshal(operation.Message)
	}
	insert := func(documents ...wire) {
		for i, document := range documents {
			raw := c.document(document, operation, i)
			writes = append(writes, write{model: mongo.NewInsertOneModel().SetDocument(raw), document: raw})
		}
	}
	switch m := operation.Message.(type) {
	case *pb.InsertOne:
		insert(encoded.message(documentField))
	case *pb.InsertMany:
		insert(encoded.all(documentField)...)
	case *pb.UpdateOne:
		filter, update := c.filter(encoded), c.update(encoded)
		model := mongo.NewUpdateOneModel().SetFilter(filter).SetUpdate(update).SetUpsert(true)
		writes = []write{{model: model, filter: filter, update: update}}
	case *pb.UpdateMany:
		filter, update := c.filter(encoded), c.update(encoded)
		model := mongo.NewUpdateManyModel().SetFilter(filter).SetUpdate(update).SetUpsert(true)
		writes = []write{{model: model, filter: filter, update: update}}
	case *pb.DeleteOne:
		filter := c.filter(encoded)
		writes = []write{{model: mongo.NewDeleteOneModel().SetFilter(filter), filter: filter}}
	case *pb.DeleteMany:
		filter := c.filter(encoded)
		writes = []write{{model: mongo.NewDeleteManyModel().SetFilter(filter), filter: filter}}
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

func (c *converter) parse(field string, s wire) (d bson.D) {
	// A filter that was forgotten must not match every document.
	if s == nil {
		c.fail(field, errors.New("is missing"))
		return nil
	}
	text, err := appendStruct(nil, s)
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

func (c *converter) filter(operation wire) bson.Raw {
	return c.encode("filter", c.parse("filter", operation.message(filterField)))
}

func (c *converter) update(operation wire) bson.Raw {
	d := c.parse("update", operation.message(updateField))
	if len(d) == 0 || slices.ContainsFunc(d, func(e bson.E) bool { return !strings.HasPrefix(e.Key, "$") }) {
		c.fail("update", errors.New("must consist of operators, such as $set"))
	}
	return c.encode("update", d)
}

// document gives a document without an _id one that is the same on every delivery of its event.
func (c *converter) document(s wire, operation projector.Operation, index int) bson.Raw {
	d := c.parse("document", s)
	if !slices.ContainsFunc(d, func(e bson.E) bool { return e.Key == "_id" }) {
		sum := sha256.Sum256(fmt.Appendf(nil, "%s %d", eventuous.ID(operation.Event), index))
		id := bson.NewObjectIDFromTimestamp(operation.Event.Time)
		copy(id[4:], sum[:])
		d = slices.Insert(d, 0, bson.E{Key: "_id", Value: id})
	}
	return c.encode("document", d)
}
