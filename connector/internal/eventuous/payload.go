package eventuous

import (
	"errors"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/structjson"
)

// Configure asks for what [Map] needs. It is a sink's [consumer.Traits.Configure].
func Configure(cfg *consumer.Config) error {
	cfg.Keys = true
	cfg.OmitErasures = true
	return nil
}

// payload adds the key columns that an event's content lacks. A receiver finds its record by them, and a
// filter on a missing one can match any record.
func payload(e consumer.Event) (*structpb.Struct, error) {
	s, err := content(e)
	if err != nil || e.State.Key == nil {
		return s, err
	}
	key, err := structjson.Struct(e.State.Key)
	for column, value := range key.GetFields() {
		if s.Fields[column] == nil {
			s.Fields[column] = value
		}
	}
	return s, err
}

func content(e consumer.Event) (*structpb.Struct, error) {
	switch {
	case len(e.Payload) > 0:
		return structjson.Struct(structjson.PayloadJSON(e.ContentType, e.Payload))
	case e.State.Status == consumer.StateFound:
		return structjson.Struct(e.State.JSON)
	case e.State.Status == consumer.StateTooLarge:
		// The key alone would pass for the state of an entity that is gone.
		return nil, errors.New("its entity's state exceeds the producer's limit")
	case e.State.Status == consumer.StateUnreadable:
		return nil, errors.New("the producer cannot read its entity's state")
	}
	return &structpb.Struct{Fields: map[string]*structpb.Value{}}, nil
}
