package consumer

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// stock decodes with the generated code.
func stock(data []byte) (response, error) {
	var m pb.SubscribeResponse
	err := proto.Unmarshal(data, &m)
	r := response{span: span{cursor: m.GetCursor(), position: m.GetPosition(), caughtUp: m.GetCaughtUp()}, head: m.GetHead(), bytes: len(data)}
	r.continues = m.GetTransactionContinues()
	for _, m := range m.GetEvents() {
		e := Event{
			ID: m.GetId(), Type: m.GetEventType(), EntityType: m.GetEntityType(), EntityID: m.GetEntityId(), TenantID: m.GetTenantId(),
			ContentType: m.GetContentType(), Metadata: m.GetMetadata(), Erased: m.GetErased(), State: State{Status: StateStatus(m.GetState().GetStatus())},
		}
		e.TransactionID = cmp.Or(m.GetTransactionId(), e.ID)
		e.Payload = append(e.Payload, m.GetPayload()...)
		e.Changed = append(e.Changed, m.GetChanged()...)
		e.Previous = append(e.Previous, m.GetPrevious()...)
		e.State.JSON = append(e.State.JSON, m.GetState().GetJson()...)
		if m.GetTime() != nil {
			e.Time = m.GetTime().AsTime()
		}
		r.events = append(r.events, e)
	}
	return r, err
}

// withUnknown adds fields of every wire type: new numbers, and a known number with the wrong type.
func withUnknown[M proto.Message](t *rapid.T, m M) M {
	if rapid.Bool().Draw(t, "unknown") {
		b := protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1<<40)
		b = protowire.AppendString(protowire.AppendTag(b, 15, protowire.BytesType), "later")
		b = protowire.AppendFixed32(protowire.AppendTag(b, 1, protowire.Fixed32Type), 7)
		b = protowire.AppendFixed64(protowire.AppendTag(b, 2, protowire.Fixed64Type), 7)
		b = protowire.AppendTag(protowire.AppendTag(b, 4000, protowire.StartGroupType), 4000, protowire.EndGroupType)
		m.ProtoReflect().SetUnknown(b)
	}
	return m
}

func drawMessage(t *rapid.T) []byte {
	text := rapid.OneOf(rapid.SampledFrom([]string{"", "a", "b"}), rapid.String(), rapid.StringN(128, 200, -1))
	event := rapid.Custom(func(t *rapid.T) *pb.Event {
		e := &pb.Event{
			Id: rapid.Int64().Draw(t, "id"), EventType: text.Draw(t, "type"), EntityType: text.Draw(t, "entity type"),
			EntityId: text.Draw(t, "entity"), TenantId: text.Draw(t, "tenant"), ContentType: text.Draw(t, "content type"),
			Payload: rapid.SliceOf(rapid.Byte()).Draw(t, "payload"), Metadata: rapid.MapOfN(text, text, 0, 3).Draw(t, "metadata"),
			Erased: rapid.Bool().Draw(t, "erased"), TransactionId: rapid.Int64().Draw(t, "transaction"),
			Changed: rapid.SliceOfN(text, 0, 3).Draw(t, "changed"), Previous: text.Draw(t, "previous"),
		}
		if rapid.Bool().Draw(t, "full") {
			e.Time = withUnknown(t, &timestamppb.Timestamp{Seconds: rapid.Int64Range(-1e10, 1e10).Draw(t, "s"), Nanos: rapid.Int32().Draw(t, "ns")})
			e.State = withUnknown(t, &pb.State{Status: pb.StateStatus(rapid.Int32Range(0, 9).Draw(t, "status")), Json: text.Draw(t, "json")})
		}
		return withUnknown(t, e)
	})
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(withUnknown(t, &pb.SubscribeResponse{
		Events: rapid.SliceOfN(event, 0, 6).Draw(t, "events"), Cursor: text.Draw(t, "cursor"),
		Position: rapid.Int64().Draw(t, "position"), Head: rapid.Int64().Draw(t, "head"), CaughtUp: rapid.Bool().Draw(t, "caught up"),
		TransactionContinues: rapid.Bool().Draw(t, "continues"),
	}))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestDecodeAgreesWithTheGeneratedCode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Two messages in a row are one, merged. A cut is usually malformed.
		data := append(drawMessage(t), drawMessage(t)...)
		if rapid.Bool().Draw(t, "cut") {
			data = data[:rapid.IntRange(0, len(data)).Draw(t, "length")]
		}
		want, wantErr := stock(data)
		var got response
		err := decode(data, &got)
		clear(data) // gRPC reuses the buffer.
		if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v\nwant %+v, %v", got, err, want, wantErr)
		}
	})
}

func TestDecodeAcceptsWhateverTheGeneratedCodeDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := append(drawMessage(t), 0x28, 1)
		data[rapid.IntRange(0, len(data)-1).Draw(t, "where")] = rapid.Byte().Draw(t, "byte")
		var got response
		err := decode(data, &got)
		if want, wantErr := stock(data); wantErr == nil && (err != nil || !reflect.DeepEqual(got, want)) {
			t.Fatalf("got %+v, %v\nwant %+v", got, err, want)
		}
	})
}

func thinBatch(t testing.TB) []byte {
	var m pb.SubscribeResponse
	for i := range int64(4096) {
		m.Events = append(m.Events, &pb.Event{
			Id: 5e6 + i, EventType: []string{"created", "updated"}[i%2], EntityType: "order", EntityId: fmt.Sprint(i),
			TenantId: "acme", Time: timestamppb.New(time.Unix(1.8e9, i*1000)), Payload: []byte("{}"),
		})
	}
	data, err := proto.Marshal(&m)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestDecodeAllocatesByTheBatch(t *testing.T) {
	data, r := thinBatch(t), new(response)
	if allocations := testing.AllocsPerRun(5, func() { _ = decode(data, r) }); allocations > 20 || len(r.events) != 4096 {
		t.Errorf("%v allocations for %d events", allocations, len(r.events))
	}
}

func TestDecodedEventsAreIndependent(t *testing.T) {
	var r response
	if err := decode(thinBatch(t), &r); err != nil {
		t.Fatal(err)
	}
	kept := slices.Clone(r.events[:2])
	_ = append(kept[0].Payload, "overflow"...)
	other, _ := proto.Marshal(&pb.SubscribeResponse{Events: []*pb.Event{{EntityId: "xx", Payload: []byte("yyyy")}, {}}})
	if err := decode(other, &r); err != nil {
		t.Fatal(err)
	}
	if kept[0].EntityID != "0" || string(kept[1].Payload) != "{}" || r.events[1].EntityType != "" {
		t.Errorf("kept %+v, then decoded %+v", kept, r.events)
	}
}
