package mongotarget

import (
	"encoding/json"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

// wire is an encoded message. To MongoDB the order of keys is part of an _id, a comparison or a $sort,
// and a decoded Struct, being a map, has lost it.
type wire []byte

// The numbers of the fields in Struct, its entries, Value and ListValue.
const (
	structEntries = 1
	entryKey      = 1
	entryValue    = 2
	valueStruct   = 5
	valueList     = 6
	listValues    = 1
)

// all returns each occurrence of a field that is a message or a string.
func (w wire) all(field protowire.Number) []wire {
	var found []wire
	for len(w) > 0 {
		number, kind, size := protowire.ConsumeField(w)
		if size < 0 {
			break // The projector has refused a malformed message.
		}
		if number == field && kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(w)
			value, _ := protowire.ConsumeBytes(w[tagSize:])
			found = append(found, value)
		}
		w = w[size:]
	}
	return found
}

// message returns a singular field, whose occurrences protobuf merges, or nil if it is absent.
func (w wire) message(field protowire.Number) wire {
	var merged wire
	for i, part := range w.all(field) {
		if i == 0 {
			merged = part[:len(part):len(part)]
		} else {
			merged = append(merged, part...)
		}
	}
	return merged
}

// appendStruct appends a Struct as JSON. A repeated key has its first place and its last value.
func appendStruct(text []byte, s wire) ([]byte, error) {
	var keys []string
	values := map[string]wire{}
	for _, entry := range s.all(structEntries) {
		key := ""
		for _, part := range entry.all(entryKey) {
			key = string(part)
		}
		if _, seen := values[key]; !seen {
			keys = append(keys, key)
		}
		values[key] = entry.message(entryValue)
	}
	text = append(text, '{')
	for i, key := range keys {
		if i > 0 {
			text = append(text, ',')
		}
		quoted, _ := json.Marshal(key) // a string always encodes
		text = append(text, quoted...)
		var err error
		text, err = appendValue(append(text, ':'), values[key])
		if err != nil {
			return nil, err
		}
	}
	return append(text, '}'), nil
}

func appendList(text []byte, list wire) ([]byte, error) {
	text = append(text, '[')
	for i, value := range list.all(listValues) {
		if i > 0 {
			text = append(text, ',')
		}
		var err error
		text, err = appendValue(text, value)
		if err != nil {
			return nil, err
		}
	}
	return append(text, ']'), nil
}

func appendValue(text []byte, value wire) ([]byte, error) {
	if s := value.message(valueStruct); s != nil {
		return appendStruct(text, s)
	}
	if list := value.message(valueList); list != nil {
		return appendList(text, list)
	}
	var scalar structpb.Value
	if err := proto.Unmarshal(value, &scalar); err != nil {
		return nil, err
	}
	return protojson.MarshalOptions{}.MarshalAppend(text, &scalar)
}
