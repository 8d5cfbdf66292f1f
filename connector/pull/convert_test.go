package pull

import (
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	grpcreflection "google.golang.org/grpc/reflection"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/outfeed/outfeed/connector/grpcpull"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestAnUnsetKeyIsNoKey(t *testing.T) {
	for _, c := range []struct{ keys, response, want string }{
		{`dedup_key: position`, `{}`, ""},
		{`dedup_key: position`, `{"position": 7}`, "7"},
		{`dedup_key: order.state`, `{"order": {}}`, ""},
		{`dedup_key: order.order_id`, `{}`, ""},
		{`dedup_key: "orders[0].order_id"`, `{"orders": [{}]}`, ""},
		{`dedup_key: order_id, unpack: orders`, `{"orders": [{}]}`, ""},
		{`dedup_key: $.position, unpack: orders`, `{"orders": [{}, {}]}`, ""},
		// These tell a zero that is set from none.
		{`dedup_key: heartbeat`, `{"heartbeat": false}`, "false"},
		{`dedup_key: order.details.n`, `{"order": {"details": {"n": 0}}}`, "0"},
	} {
		for _, item := range planOf(t, c.keys).page(t, "", c.response).Items {
			if item.Key != c.want {
				t.Errorf("%s of %s is %q, want %q", c.keys, c.response, item.Key, c.want)
			}
		}
	}
}

// changing is a server's descriptors, which a deploy replaces.
type changing struct {
	atomic.Pointer[files]
	lookups atomic.Int64
}

func (c *changing) FindFileByPath(path string) (protoreflect.FileDescriptor, error) {
	return c.Load().FindFileByPath(path)
}

func (c *changing) FindDescriptorByName(name protoreflect.FullName) (protoreflect.Descriptor, error) {
	c.lookups.Add(1)
	return c.Load().FindDescriptorByName(name)
}

func TestAFieldThatTheServerGainsIsInThePayload(t *testing.T) {
	var described changing
	deploy := func(fields string) {
		order, err := os.ReadFile("testdata/order.proto")
		feedkit.Must(t, err)
		changed := testkit.WriteFile(t, "order.proto", strings.Replace(string(order), "message Order {", "message Order {"+fields, 1))
		known, err := compileProtos(t.Context(), []string{"shop.proto"}, []string{filepath.Dir(changed), "testdata"})
		feedkit.Must(t, err)
		described.Store(&known)
	}
	deploy("")
	server := grpc.NewServer()
	reflectionpb.RegisterServerReflectionServer(server, grpcreflection.NewServerV1(grpcreflection.ServerOptions{Services: server, DescriptorResolver: &described}))
	p, err := load(t, `method: shop.Shop/Watch`, feedkit.Dial(t, feedkit.Listen(t, server)))
	feedkit.Must(t, err)

	// A page with one order, whose field 8 or 9 is 5.
	expect := func(encoded, want string) {
		t.Helper()
		before := described.lookups.Load()
		for range 3 {
			response := dynamicpb.NewMessage(p.method.Output())
			feedkit.Must(t, proto.Unmarshal([]byte(encoded), response))
			page, err := p.convert(t.Context(), grpcpull.Position{}, response)
			feedkit.Must(t, err)
			if payload := string(page.Items[0].Event.Payload); !strings.Contains(payload, want) {
				t.Errorf("%s lacks %s", payload, want)
			}
		}
		if lookups := described.lookups.Load() - before; lookups != 1 {
			t.Errorf("the server was asked %d times", lookups)
		}
	}
	deploy("int32 total = 8;")
	expect("\x0a\x02\x40\x05", `"total":5`)
	deploy("int32 total = 8; int32 tax = 9;")
	expect("\x0a\x02\x48\x05", `"tax":5`)
}
