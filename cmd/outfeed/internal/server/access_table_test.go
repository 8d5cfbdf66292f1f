package server

// accessRule is one request, and who gets what from it. Statuses are HTTP's, for gRPC too.
//
// Unless the rule is open, a caller with no token or a wrong one gets 401.
type accessRule struct {
	// endpoint is a gRPC method's full name, or "METHOD /route" as the router has it.
	endpoint string
	// request is a gRPC request as JSON. For a route it is the path and query, where they differ from the route.
	request string
	// body and headers (names and values in turn) are for routes.
	body    string
	headers []string

	// open needs no token.
	open bool
	// change gives 403 to every token that is not an admin's.
	change bool
	// otherType and otherTenant are the statuses for tokens of another type and of another tenant than
	// the secrets have. admin is the status for an admin with no scope. Each is 200 by default.
	otherType, otherTenant, admin int
	// shows is in the admin's answer, which proves that the request reaches something.
	shows string
}

// The secrets are described at startGuarded.
var accessRules = []accessRule{
	{endpoint: "/outfeed.v1.EventService/subscribeEvents", request: `{"includePastEvents": true}`, shows: "hidden"},
	{endpoint: "/outfeed.v1.EventService/subscribeEvents", request: `{"types": [{"typeName": "salary"}], "includePastEvents": true}`, otherType: 403, shows: "hidden"},
	{endpoint: "/outfeed.v1.EventService/subscribeEvents", request: `{"types": [{"typeName": "*"}, {"typeName": "bonus", "startingId": 1}], "includePastEvents": true}`, otherType: 403, shows: "hidden"},
	{endpoint: "/outfeed.v1.EventService/getEvent", request: `{"id": 2}`, shows: "hidden"},
	{endpoint: "/EventService/subscribeEvents", request: `{"includePastEvents": true}`, shows: "hidden"},
	{endpoint: "/EventService/getEvent", request: `{"id": 2}`, shows: "hidden"},

	{endpoint: "/outfeed.v1.FeedService/Subscribe", request: `{"includeState": true}`, shows: "hidden"},
	{endpoint: "/outfeed.v1.FeedService/Subscribe", request: `{"filter": {"entityIds": ["1", "hidden-1", "last"]}, "includeState": true}`, shows: "hidden-pay"},
	{endpoint: "/outfeed.v1.FeedService/Subscribe", request: `{"filter": {"entityTypes": ["salary"], "tenantIds": ["acme"]}, "untilHead": true}`, otherType: 403, otherTenant: 403, shows: "hidden"},
	{endpoint: "/outfeed.v1.FeedService/GetStates", request: `{"eventIds": [1, 2, 3]}`, shows: "hidden"},
	{endpoint: "/outfeed.v1.FeedService/ListEntities", request: `{"entityType": "salary"}`, otherType: 403, shows: "hidden"},
	{endpoint: "/outfeed.v1.FeedService/ListEntities", request: `{"entityType": "salary", "tenantIds": ["acme"]}`, otherType: 403, otherTenant: 403, shows: "hidden"},
	{endpoint: "/outfeed.v1.FeedService/SubscribeRows", request: `{}`, shows: "hidden-pay"},
	{endpoint: "/outfeed.v1.FeedService/SubscribeRows", request: `{"entityTypes": ["salary"], "tenantIds": ["acme"]}`, otherType: 403, otherTenant: 403, shows: "hidden-pay"},
	{endpoint: "/outfeed.v1.FeedService/ReadRows", request: `{"entityType": "salary"}`, otherType: 403, shows: "hidden-pay"},
	{endpoint: "/outfeed.v1.FeedService/ReadRows", request: `{"entityType": "salary", "tenantIds": ["acme"], "entityIds": ["hidden-1"]}`, otherType: 403, otherTenant: 403, shows: "hidden-pay"},
	{endpoint: "/outfeed.v1.FeedService/ReportConsumer", request: `{"name": "payroll", "filter": {"entityTypes": ["salary"], "tenantIds": ["acme"]}}`, otherType: 403, otherTenant: 403},
	{endpoint: "/outfeed.v1.FeedService/Describe", request: `{}`, shows: secretCount},

	{endpoint: "/grpc.health.v1.Health/Check", request: `{}`, open: true, shows: "SERVING"},
	{endpoint: "/grpc.health.v1.Health/List", request: `{}`, open: true, shows: "SERVING"},
	{endpoint: "/grpc.health.v1.Health/Watch", request: `{}`, open: true, shows: "SERVING"},
	{endpoint: "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", request: `{"listServices": ""}`, open: true, shows: "FeedService"},
	{endpoint: "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", request: `{"listServices": ""}`, open: true, shows: "FeedService"},

	{endpoint: "GET /healthz", open: true, shows: "ok"},
	{endpoint: "GET /readyz", open: true, shows: "ok"},
	{endpoint: "HEAD /healthz", open: true},
	{endpoint: "HEAD /readyz", open: true},

	{endpoint: "GET /metrics", otherType: 403, otherTenant: 403, shows: `type="salary"`},
	{endpoint: "GET /", open: true, shows: "Outfeed"},
	{endpoint: "GET /assets/{file}", request: "/assets/main.js", open: true, shows: "import"},
	{endpoint: "GET /v1/status", shows: "salaries"},
	{endpoint: "GET /v1/rates", shows: "step_seconds"},
	{endpoint: "GET /v1/history", shows: "hidden"},
	{endpoint: "GET /v1/history", request: "/v1/history?entity=hidden-1", shows: "acme"},
	{endpoint: "GET /v1/history", request: "/v1/history?type=salary&tenant=acme", otherType: 403, otherTenant: 403, shows: "hidden"},
	{endpoint: "GET /v1/events/{id}", request: "/v1/events/2", otherType: 404, otherTenant: 404, shows: "hidden"},
	{endpoint: "GET /v1/tables", shows: "salaries"},
	{endpoint: "POST /v1/tables/backfill", request: "/v1/tables/backfill?type=bonus", change: true, otherType: 403, otherTenant: 403, admin: 409, shows: "NOT_TRACKED"},
	{endpoint: "POST /v1/consumers/forget", request: "/v1/consumers/forget?name=x", change: true, otherType: 404, otherTenant: 404, admin: 404, shows: "NO_SUCH_CONSUMER"},
	{endpoint: "GET /v1/dead-letters", request: "/v1/dead-letters?consumer=x", otherType: 403, otherTenant: 403, admin: 404, shows: "NO_SUCH_CONSUMER"},
	{endpoint: "POST /v1/dead-letters/retry", request: "/v1/dead-letters/retry?consumer=x&all", change: true, otherType: 403, otherTenant: 403, admin: 404, shows: "NO_SUCH_CONSUMER"},
	{endpoint: "POST /v1/dead-letters/drop", request: "/v1/dead-letters/drop?consumer=x&id=1", change: true, otherType: 403, otherTenant: 403, admin: 404, shows: "NO_SUCH_CONSUMER"},
	{endpoint: "POST /v1/sinks/replay", request: "/v1/sinks/replay?sink=x&after=0", change: true, otherType: 403, otherTenant: 403, admin: 404, shows: "NO_SUCH_SINK"},
	{endpoint: "POST /v1/sinks/cancel-replay", request: "/v1/sinks/cancel-replay?sink=x", change: true, otherType: 403, otherTenant: 403, admin: 404, shows: "NO_SUCH_SINK"},
	{endpoint: "POST /v1/sinks/rewind", request: "/v1/sinks/rewind?sink=x&after=0", change: true, otherType: 403, otherTenant: 403, admin: 404, shows: "NO_SUCH_SINK"},

	{endpoint: "GET /v1/openapi.yaml", shows: "openapi"},
	{endpoint: "GET /v1/events", request: "/v1/events?state", shows: "hidden"},
	{endpoint: "GET /v1/events", request: "/v1/events?state&until=head", headers: []string{"Accept", "text/event-stream"}, shows: "hidden"},
	{endpoint: "GET /v1/events", request: "/v1/events?type=salary", otherType: 403, shows: "hidden"},
	{endpoint: "GET /v1/events", request: "/v1/events?tenant=acme", otherTenant: 403, shows: "hidden"},
	{endpoint: "GET /v1/events/{id}/state", request: "/v1/events/2/state", otherType: 404, otherTenant: 404, shows: "hidden"},
}
