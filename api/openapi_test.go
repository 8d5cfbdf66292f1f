package api_test

import (
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"
	"github.com/goccy/go-yaml"

	"github.com/outfeed/outfeed/api"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func TestOpenAPIMatchesTheRoutes(t *testing.T) {
	f := feedkit.Start(t, dbtest.Open(t, dbtest.SQLitePath(t)))
	handler := api.Handler(f)
	c := serveHTTP(t, handler)
	text := c.get("/v1/openapi.yaml").body
	var spec struct {
		Paths map[string]map[string]struct {
			Parameters []struct{ Name, In string }
		}
		Components struct {
			Schemas map[string]struct {
				Required   []string
				Properties map[string]any
			}
			Responses, Parameters map[string]any
		}
	}
	feedkit.Must(t, yaml.Unmarshal([]byte(text), &spec))

	var routes, documented []string
	feedkit.Must(t, chi.Walk(handler.(chi.Routes), func(method, path string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		if strings.HasPrefix(path, "/v1/") { // the rest are pages
			routes = append(routes, method+" "+path)
		}
		return nil
	}))
	for path, operations := range spec.Paths {
		for method, operation := range operations {
			documented = append(documented, strings.ToUpper(method)+" "+path)
			if method != "get" {
				continue
			}
			var parameters, real []string
			for _, p := range operation.Parameters {
				if p.In == "query" {
					parameters = append(parameters, p.Name)
				}
			}
			// A route lists its parameters when it refuses another.
			p := c.get(regexp.MustCompile(`\{\w+\}`).ReplaceAllString(path, "1")+"?unheard_of=1").problem(t, 400, "INVALID_REQUEST")
			if _, list, _ := strings.Cut(p.Detail, "this route has "); list != "no parameters" {
				real = strings.Split(list, ", ")
			}
			sameSet(t, "the parameters of "+path, real, parameters)
		}
	}
	sameSet(t, "the routes", routes, documented)

	for name, body := range api.Bodies {
		var fields, required []string
		for _, field := range reflect.VisibleFields(body) {
			if key, options, _ := strings.Cut(field.Tag.Get("json"), ","); key != "-" && !field.Anonymous {
				if fields = append(fields, key); options == "" {
					required = append(required, key)
				}
			}
		}
		schema := spec.Components.Schemas[name]
		sameSet(t, "the properties of "+name, fields, slices.Collect(maps.Keys(schema.Properties)))
		sameSet(t, "the required properties of "+name, required, schema.Required)
	}
	for _, ref := range regexp.MustCompile(`#/components/\w+/(\w+)`).FindAllStringSubmatch(text, -1) {
		if _, ok := spec.Components.Schemas[ref[1]]; !ok && spec.Components.Responses[ref[1]] == nil && spec.Components.Parameters[ref[1]] == nil {
			t.Errorf("%s leads nowhere", ref[0])
		}
	}
}

func sameSet(t *testing.T, what string, real, documented []string) {
	t.Helper()
	slices.Sort(real)
	slices.Sort(documented)
	if !slices.Equal(real, documented) {
		t.Errorf("%s are\n%q, but openapi.yaml has\n%q", what, real, documented)
	}
}
