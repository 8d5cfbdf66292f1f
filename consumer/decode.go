package consumer

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
	"unsafe"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/outfeed/outfeed/internal/ids"
)

// codec decodes a SubscribeResponse straight into Events. The generated decoder allocates seven times
// for each thin event, which would bound the speed of a replay.
type codec struct{}

func (codec) Name() string { return "proto" }

func (codec) Marshal(v any) (mem.BufferSlice, error) {
	message, ok := v.(proto.Message)
	if !ok {
		return nil, fmt.Errorf("cannot encode a %T", v)
	}
	data, err := proto.Marshal(message)
	return mem.BufferSlice{mem.SliceBuffer(data)}, err
}

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	r, ok := v.(*response)
	if !ok {
		return fmt.Errorf("cannot decode into a %T", v)
	}
	buffer, _ := wireBuffers.Get().(*[]byte)
	defer wireBuffers.Put(buffer)
	*buffer = slices.Grow((*buffer)[:0], data.Len())[:data.Len()]
	data.CopyTo(*buffer)
	return decode(*buffer, r)
}

// wireBuffers stands in for gRPC's pool, which would clear a megabyte for each batch.
var wireBuffers = sync.Pool{New: func() any { return new([]byte) }}

var errMalformed = errors.New("malformed SubscribeResponse")

// The low three bits of a tag. A known field with another wire type is skipped, like an unknown one.
const (
	varint = uint64(protowire.VarintType)
	sized  = uint64(protowire.BytesType)
)

// decoder copies what it keeps into shared blocks. Text and bodies have separate ones, so that a
// handler that keeps an id does not keep payloads alive.
type decoder struct {
	text, bodies []byte
	malformed    bool
}

// decode fills r from data, which it does not keep. It reuses the array of r.events.
func decode(data []byte, r *response) error {
	*r = response{events: r.events[:0], bytes: len(data)}
	var d decoder
	previous := &Event{}
	for len(data) > 0 {
		tag, number, value, rest := d.field(data)
		switch data = rest; tag {
		case 1<<3 | sized:
			r.events = append(r.events, Event{})
			e := &r.events[len(r.events)-1]
			d.event(value, e, previous)
			previous = e
		case 2<<3 | sized:
			r.cursor = string(value)
		case 3<<3 | varint:
			r.position = int64(number)
		case 4<<3 | varint:
			r.head = int64(number)
		case 5<<3 | varint:
			r.caughtUp = number != 0
		case 6<<3 | sized:
			r.skips = append(r.skips, d.skip(value))
		case 7<<3 | varint:
			r.continues = number != 0
		}
	}
	if d.malformed {
		return errMalformed
	}
	return nil
}

func (d *decoder) skip(data []byte) (s ids.Skip) {
	for len(data) > 0 {
		tag, number, _, rest := d.field(data)
		switch data = rest; tag {
		case 1<<3 | varint:
			s.After = int64(number)
		case 2<<3 | varint:
			s.Next = int64(number)
		}
	}
	return s
}

func (d *decoder) event(data []byte, e, previous *Event) {
	var seconds, nanos int64
	timed := false
	for len(data) > 0 {
		tag, number, value, rest := d.field(data)
		switch data = rest; tag {
		case 1<<3 | varint:
			e.ID = int64(number)
		case 2<<3 | sized:
			e.Type = d.string(value, previous.Type)
		case 3<<3 | sized:
			e.EntityType = d.string(value, previous.EntityType)
		case 4<<3 | sized:
			e.EntityID = d.string(value, "")
		case 5<<3 | sized:
			for timed = true; len(value) > 0; {
				switch tag, number, _, value = d.field(value); tag {
				case 1<<3 | varint:
					seconds = int64(number)
				case 2<<3 | varint:
					nanos = int64(int32(number))
				}
			}
		case 6<<3 | sized:
			e.TenantID = d.string(value, previous.TenantID)
		case 7<<3 | sized:
			e.ContentType = d.string(value, previous.ContentType)
		case 8<<3 | sized:
			e.Payload = keep(&d.bodies, value)
		case 9<<3 | sized:
			d.metadata(value, e)
		case 10<<3 | sized:
			d.state(value, &e.State)
		case 11<<3 | varint:
			e.Erased = number != 0
		case 12<<3 | varint:
			e.TransactionID = int64(number)
		case 13<<3 | sized:
			e.Changed = append(e.Changed, d.string(value, ""))
		case 14<<3 | sized:
			e.Previous = keep(&d.bodies, value)
		}
	}
	if e.TransactionID == 0 {
		e.TransactionID = e.ID
	}
	if timed {
		e.Time = time.Unix(seconds, nanos).UTC()
	}
}

func (d *decoder) metadata(data []byte, e *Event) {
	var key, text string
	for len(data) > 0 {
		tag, _, value, rest := d.field(data)
		switch data = rest; tag {
		case 1<<3 | sized:
			key = d.string(value, "")
		case 2<<3 | sized:
			text = d.string(value, "")
		}
	}
	if e.Metadata == nil {
		e.Metadata = map[string]string{}
	}
	e.Metadata[key] = text
}

func (d *decoder) state(data []byte, s *State) {
	for len(data) > 0 {
		tag, number, value, rest := d.field(data)
		switch data = rest; tag {
		case 1<<3 | varint:
			s.Status = StateStatus(number)
		case 2<<3 | sized:
			s.JSON = keep(&d.bodies, value)
		}
	}
}

// field splits the first field off data. If that is malformed, the tag is 0 and nothing is left.
func (d *decoder) field(data []byte) (tag, number uint64, value, rest []byte) {
	// Most fields have a tag and a length of one byte each.
	if len(data) >= 2 && data[0] >= 8 && data[0]&0x87 == byte(sized) && data[1] < 0x80 {
		if end := 2 + int(data[1]); end <= len(data) {
			return uint64(data[0]), 0, data[2:end], data[end:]
		}
	}
	tag, n := protowire.ConsumeVarint(data)
	if n < 0 || tag < 8 || tag>>3 > uint64(protowire.MaxValidNumber) {
		d.malformed = true
		return 0, 0, nil, nil
	}
	switch data = data[n:]; tag & 7 {
	case varint:
		number, n = protowire.ConsumeVarint(data)
	case sized:
		value, n = protowire.ConsumeBytes(data)
	default:
		n = protowire.ConsumeFieldValue(protowire.Number(tag>>3), protowire.Type(tag&7), data)
	}
	if n < 0 {
		d.malformed = true
		return 0, 0, nil, nil
	}
	return tag, number, value, data[n:]
}

// string returns value as a string, which is likely itself if they are equal.
func (d *decoder) string(value []byte, likely string) string {
	if string(value) == likely {
		return likely
	}
	kept := keep(&d.text, value)
	return unsafe.String(unsafe.SliceData(kept), len(kept)) // Nothing else refers to these bytes.
}

// keep copies value into block, or into a new one, twice the size, when that is full.
func keep(block *[]byte, value []byte) []byte {
	if len(value) == 0 {
		return nil
	}
	if len(value) > cap(*block)-len(*block) {
		*block = make([]byte, 0, max(len(value), min(2*cap(*block), 64<<10), 256))
	}
	start := len(*block)
	*block = append(*block, value...)
	return slices.Clip((*block)[start:])
}
