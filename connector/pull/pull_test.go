package pull

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"google.golang.org/grpc"
	grpcreflection "google.golang.org/grpc/reflection"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/outfeed/outfeed/connector/grpcpull"
	"github.com/outfeed/outfeed/internal/rpcerr"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

const watch = `method: shop.Shop/Watch, protos: [testdata/shop.proto], `

// load reads the keys of a source's config as a file would give them.
func load(t *testing.T, keys string, conn grpc.ClientConnInterface) (*plan, error) {
	t.Helper()
	file, err := parser.ParseBytes([]byte(`{`+keys+`}`), 0)
	feedkit.Must(t, err)
	values := plain(file.Docs[0].Body).(map[string]any)
	var c Config
	feedkit.Must(t, yaml.NodeToValue(file.Docs[0].Body, &c))
	c.URI = []string{"127.0.0.1:1"}
	c.Request, _ = values["request"].(map[string]any)
	for i := range c.Partitions {
		c.Partitions[i].Request, _ = values["partitions"].([]any)[i].(map[string]any)["request"].(map[string]any)
	}
	if err := c.Validate(); err != nil {
		return nil, err
	}
	return c.plan(t.Context(), "shop", conn)
}

// plain gives YAML the form of a connector.Mapping.
func plain(node ast.Node) any {
	switch node := node.(type) {
	case *ast.MappingNode:
		values := map[string]any{}
		for _, pair := range node.Values {
			values[pair.Key.GetToken().Value] = plain(pair.Value)
		}
		return values
	case *ast.SequenceNode:
		values := []any{}
		for _, item := range node.Values {
			values = append(values, plain(item))
		}
		return values
	case *ast.StringNode:
		return node.Value
	case *ast.NullNode:
		return nil
	}
	return json.Number(node.GetToken().Value)
}

func planOf(t *testing.T, keys string) *plan {
	t.Helper()
	p, err := load(t, watch+keys, nil)
	feedkit.Must(t, err)
	return p
}

func (p *plan) message(t *testing.T, of protoreflect.MessageDescriptor, json string) *message {
	t.Helper()
	m := dynamicpb.NewMessage(of)
	feedkit.Must(t, p.codec.unmarshal(t.Context(), []byte(json), m))
	return m
}

func (p *plan) page(t *testing.T, offset, response string) grpcpull.Page {
	t.Helper()
	page, err := p.convert(t.Context(), grpcpull.Position{Partition: "default", Offset: offset}, p.message(t, p.method.Output(), response))
	feedkit.Must(t, err)
	return page
}

func (p *plan) expectRequest(t *testing.T, at grpcpull.Position, want string) {
	t.Helper()
	got, err := p.request(t.Context(), at)
	if err != nil || !proto.Equal(got, p.message(t, p.method.Input(), want)) {
		t.Errorf("the request is %v (%v), want %s", got, err, want)
	}
}

func TestTheDescriptorDecidesWhatARequestsTextMeans(t *testing.T) {
	p := planOf(t, `request: {shard: 007, all: "true", state: 1, after: 9007199254740993, since: "2020-01-02T03:04:05Z", `+
		`positions: {3: 4}, filter: {n: 1, s: "1", b: true, e: ""}, ranges: [{name: a}, {name: b}], range: {start_at: 1, name: base}}, `+
		`partitions: [{name: base}, {name: over, request: {ranges: [{name: c}], range: {startAt: 2}, state: NEW}}]`)
	const common = `{"shard": "007", "all": true, "after": "9007199254740993", "since": "2020-01-02T03:04:05Z",
		"positions": {"3": 4}, "filter": {"n": 1, "s": "1", "b": true, "e": ""}, `
	p.expectRequest(t, grpcpull.Position{Partition: "base"}, common+`"state": "PAID", "ranges": [{"name": "a"}, {"name": "b"}], "range": {"startAt": 1, "name": "base"}}`)
	p.expectRequest(t, grpcpull.Position{Partition: "over"}, common+`"ranges": [{"name": "c"}], "range": {"startAt": 2, "name": "base"}}`)
}

func TestOffsetsOfEveryTypeReachTheNextRequest(t *testing.T) {
	for _, c := range []struct{ keys, before, response, request string }{
		{`offset: {from: position, to: "positions[2]"}`, "", `{"position": "18446744073709551615"}`, `{"positions": {"2": "18446744073709551615"}}`},
		{`offset: {from: position, to: range.start_at, inclusive: true}`, "", `{}`, `{"range": {"startAt": 1}}`},
		{`offset: {from: position, to: after}`, "7", `{"heartbeat": true}`, `{"after": 7}`},
		{`offset: {from: $.position, to: after, inclusive: true}, unpack: orders`, "", `{}`, `{}`},
		{`offset: {from: $.position, to: after}, unpack: orders, request: {after: 500}`, "", `{}`, `{"after": 500}`},
		{`offset: {from: order_id, to: after, inclusive: true}, unpack: orders`, "", `{"orders": [{}]}`, `{"after": 1}`},
		{`offset: {from: position, to: shard}`, "", `{"position": 5}`, `{"shard": "5"}`},
		{`offset: {from: position, to: "marks[1]"}, request: {marks: [1, 2]}`, "", `{"position": 5}`, `{"marks": [1, 5]}`},
		{`offset: {from: token, to: token}`, "", `{"token": "AP8="}`, `{"token": "AP8="}`},
		{`offset: {from: token, to: token}`, "AP8=", `{}`, `{"token": "AP8="}`},
		{`offset: {from: next, to: range}`, "", `{"next": {"startAt": 3, "name": "n"}}`, `{"range": {"startAt": 3, "name": "n"}}`},
		{`offset: {from: at, to: since}, unpack: orders`, "", `{"orders": [{"at": "2020-01-01T00:00:00Z"}, {"at": "2021-01-01T00:00:00.000000001Z"}, {}]}`, `{"since": "2021-01-01T00:00:00.000000001Z"}`},
		{`offset: {from: $.position, to: ranges.0.startAt}, unpack: orders, request: {ranges: [{name: a}]}`, "", `{"position": 9}`, `{"ranges": [{"name": "a", "startAt": 9}]}`},
	} {
		p := planOf(t, c.keys)
		p.expectRequest(t, grpcpull.Position{Partition: "default", Offset: p.page(t, c.before, c.response).Offset}, c.request)
	}
}

func TestElementsAreNoRepeatsOfEachOtherUnderTheResponsesKey(t *testing.T) {
	for _, key := range []string{"$", "$.tenant"} {
		p, seen := planOf(t, `unpack: orders, dedup_key: `+key), map[string]int{}
		for range 2 {
			for _, item := range p.page(t, "", `{"tenant": "acme", "orders": [{"orderId": 1}, {"orderId": 2}, {"orderId": 3}]}`).Items {
				seen[item.Key]++
			}
		}
		if len(seen) != 3 {
			t.Errorf("%s: three events, sent twice, have the keys %v", key, seen)
		}
	}
}

func TestPathsNameEvents(t *testing.T) {
	const response = `{"tenant": "acme", "order": {"orderId": 3}, "orders": [
		{"orderId": 1, "state": "PAID", "labels": {"a.b": "x"}, "tags": ["t"], "details": {"user": {"id": 12}}}, {"orderId": 2}]}`
	for keys, want := range map[string][]string{
		`defaults: {entity_id: one}`: {"shop one received  "},
		`unpack: orders, fields: {entity_id: orderId, event_type: state, tenant_id: $.tenant}, dedup_key: order_id`: {"shop 1 PAID acme 1", "shop 2 NEW acme 2"},
		`unpack: orders, fields: {entity_type: "labels[a.b]", entity_id: details.user.id, event_type: "tags[0]"}`:   {"x 12 t  ", "shop  received  "},
		`unpack: order, fields: {entity_id: order_id, tenant_id: $partition}, defaults: {event_type: placed}`:       {"shop 3 placed default "},
	} {
		var got []string
		for _, item := range planOf(t, keys).page(t, "", response).Items {
			got = append(got, strings.Join([]string{item.Event.EntityType, item.Event.EntityID, item.Event.Type, item.Event.TenantID, item.Key}, " "))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", keys, got, want)
		}
	}
	if page := planOf(t, `unpack: order`).page(t, "", `{"heartbeat": true}`); len(page.Items) > 0 {
		t.Errorf("a heartbeat became %v", page.Items)
	}
	paging := planOf(t, `unpack: orders, offset: {from: order_id, to: after}`)
	if !paging.page(t, "", response).More || paging.page(t, "2", response).More || paging.page(t, "2", `{}`).More {
		t.Error("only a page with events and a new offset should ask for more")
	}
}

func TestPayloads(t *testing.T) {
	const order = `{"orderId":"9007199254740993","state":"NEW","labels":{},"tags":[],"extra":{"@type":"x/shop.Range","startAt":"1","name":""}}`
	p := planOf(t, `unpack: order`)
	if got := p.page(t, "", `{"order": `+order+`}`).Items[0].Event.Payload; string(got) != order {
		t.Errorf("got %s", got)
	}
	if got := planOf(t, `format: protobuf`).page(t, "", `{"position": 1}`).Items[0].Event; string(got.Payload) != "\x38\x01" || got.Metadata["grpc.message_type"] != "shop.Page" {
		t.Errorf("got %+v", got)
	}
	// Two orders, of which the first has an Any of an unknown type.
	p = planOf(t, `unpack: orders`)
	response := dynamicpb.NewMessage(p.method.Output())
	feedkit.Must(t, proto.Unmarshal([]byte("\x0a\x07\x3a\x05\x0a\x03x/y\x0a\x00"), response))
	page, err := p.convert(t.Context(), grpcpull.Position{}, response)
	if err != nil || !strings.Contains(fmt.Sprint(page.Items[0].Err), "x/y") || len(page.Items[0].Event.Payload) != 7 || page.Items[1].Err != nil {
		t.Errorf("got %+v, %v", page, err)
	}
}

func TestMistakesAreRefusedWithWhatExists(t *testing.T) {
	for keys, want := range map[string]string{
		`method: shop.Shop/Wach, protos: [testdata/shop.proto]`:   "can be pulled are Watch, List",
		`method: shop.Shop.Upload, protos: [testdata/shop.proto]`: "Upload is client-streaming",
		`method: Watch, protos: [testdata/shop.proto]`:            "the services are shop.Shop",
		`method: a/b, protos: [testdata/none.proto]`:              "import_paths names the folders",
		`method: a/b, descriptor_set: testdata/shop.proto`:        "protoc --include_imports",

		watch + `fields: {entity_id: id}`:                               `fields.entity_id: there is no field "id"; the fields of shop.Page are orders, token`,
		watch + `fields: {entity_id: orders.order_id}`:                  "make an event of each with unpack",
		watch + `fields: {entity_id: order}`:                            "order is a message; the fields of shop.Order",
		watch + `fields: {entity_id: order.tags}`:                       "tags holds many values",
		watch + `fields: {entity_id: tenant.id}`:                        "tenant is a string",
		watch + `fields: {entity_id: order..id}`:                        "want a path such as",
		watch + `unpack: orders, fields: {tenant_id: tenant}`:           "begins with $.",
		watch + `unpack: tenant`:                                        "neither a message nor a list",
		watch + `dedup_key: nope`:                                       "dedup_key: there is no field",
		watch + `offset: {from: position, to: afer}`:                    "offset.to: there is no field \"afer\"; the fields of shop.Query",
		watch + `offset: {from: token, to: after}`:                      "is of type integer, but offset.from is of type bytes",
		watch + `offset: {from: position, to: ranges.0.start_at}`:       "the request has no ranges[0]",
		watch + `offset: {from: tenant, to: shard, inclusive: true}`:    "needs an integer",
		watch + `request: {range: {start: 1}}`:                          "the fields of shop.Range are start_at, name",
		watch + `request: {state: DONE}`:                                "want one of NEW, PAID",
		watch + `request: {ranges: {name: a}}`:                          "want a list",
		watch + `request: {all: maybe}`:                                 "request: invalid value for bool",
		watch + `partitions: [{name: a, request: {range: {name: []}}}]`: "partitions[0].request: name: want one value",
		watch + `partitions: [{name: a}, {name: a}]`:                    "partitions[1].name: is the same",
		watch + `headers: {grpc-timeout: 1S}`:                           "gRPC's own",
		watch + `defaults: {entity_type: "*"}`:                          "every type",
	} {
		if _, err := load(t, keys, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}

func TestDescriptorsComeFromFilesASetOrReflection(t *testing.T) {
	known, err := compileProtos(t.Context(), []string{"shop.proto"}, []string{"testdata"})
	feedkit.Must(t, err)
	var set descriptorpb.FileDescriptorSet
	for file := range known.RangeFiles {
		set.File = append(set.File, protodesc.ToFileDescriptorProto(file))
	}
	encoded, err := proto.Marshal(&set)
	feedkit.Must(t, err)
	server := grpc.NewServer()
	reflectionpb.RegisterServerReflectionServer(server, grpcreflection.NewServerV1(grpcreflection.ServerOptions{Services: server, DescriptorResolver: known}))
	conn := feedkit.Dial(t, feedkit.Listen(t, server))

	var p *plan
	for _, keys := range []string{
		`protos: [testdata/order.proto, testdata/shop.proto],`,
		`protos: [testdata/shop.proto], import_paths: [testdata],`,
		`descriptor_set: ` + testkit.WriteFile(t, "shop.binpb", string(encoded)) + `,`,
		``,
	} {
		p, err = load(t, keys+` method: /shop.Shop/List, fields: {entity_id: order.order_id}`, conn)
		feedkit.Must(t, err)
		item := p.page(t, "", `{"order": {"orderId": 1, "extra": {"@type": "x/shop.Range"}}}`).Items[0]
		if item.Err != nil || item.Event.EntityID != "1" || p.source(t.Context(), conn).Poll == nil {
			t.Errorf("%s: got %+v", keys, item)
		}
	}

	// A type that cannot be looked up just now is a reason to try again, not to reject the event.
	response := p.message(t, p.method.Output(), `{"order": {"extra": {"@type": "x/shop.Query"}}}`)
	p.codec.known.Clear()
	server.Stop()
	if _, err := p.convert(t.Context(), grpcpull.Position{}, response); !rpcerr.Of(err).Transient() {
		t.Errorf("with the server away: %v", err)
	}
	if _, err := load(t, `method: a/b`, feedkit.Dial(t, feedkit.Listen(t, grpc.NewServer()))); err == nil || !strings.Contains(err.Error(), "set protos or descriptor_set") {
		t.Errorf("without reflection: %v", err)
	}
}
