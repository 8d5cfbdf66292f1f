package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/internal/dial"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/internal/tlsconf"
)

// Validate checks what concerns more than one section.
func (f *File) Validate() error {
	_, schemaErr := sqldb.NewDialect("postgres", f.Schema)
	errs := []error{
		under("database", dburl.Check(f.Database)),
		under("standby", f.checkStandby()),
		under("schema", schemaErr),
		under("grpc.bind", f.exposure(f.GRPC.Listener)),
		under("http.bind", f.exposure(f.HTTP)),
		unique("tokens[%d].name", f.Tokens, func(t Token) string { return t.Name }),
		unique("tokens[%d].token", f.Tokens, func(t Token) string { return t.Token }),
		unique("track[%d].type", f.Track, func(t Track) string { return t.Type }),
		unique("retention[%d].type", f.Retention, func(r Retention) string { return r.Type }),
		unique("sources[%d].id", f.Sources, func(s Source) string { return s.ID }),
		unique("sinks[%d].id", f.Sinks, func(s Sink) string { return s.ID }),
		f.checkTypes(),
	}
	if f.GRPC.Bind == f.HTTP.Bind && !strings.HasSuffix(f.HTTP.Bind, ":0") {
		errs = append(errs, errors.New("http.bind: is the same as grpc.bind"))
	}
	for i, sink := range f.Sinks {
		if sink.ID != "" && slices.ContainsFunc(f.Sources, func(s Source) bool { return s.ID == sink.ID }) {
			errs = append(errs, fmt.Errorf("sinks[%d].id: is also the id of a source", i))
		}
	}
	for i, r := range f.Retention {
		if r.DeleteAfter > 0 && r.CompactAfter == 0 && slices.ContainsFunc(f.Track, func(t Track) bool { return t.Type == r.Type }) {
			errs = append(errs, fmt.Errorf("retention[%d].compact_after: is required with delete_after for a tracked type, "+
				"or a new consumer would miss the rows that have not changed lately", i))
		}
	}
	return errors.Join(errs...)
}

// exposure judges who can read the feed through a listener.
func (f *File) exposure(l Listener) error {
	loopback, err := Loopback(l.Bind)
	switch {
	case err != nil || loopback:
		return err
	case len(f.Tokens) > 0 && l.TLS == nil:
		return Warning("tokens reach this address beyond loopback unencrypted; set tls")
	case len(f.Tokens) == 0 && (l.TLS == nil || l.TLS.ClientCA == "") && !f.AllowUnauthenticated:
		return errors.New("anyone who can reach this address beyond loopback could read the whole feed; " +
			"set tokens or tls.client_ca, or else allow_unauthenticated: true (--allow-unauthenticated)")
	}
	return nil
}

// Loopback checks a HOST:PORT to listen on, and reports whether only this
// machine can reach it. It looks up no name: of names, only localhost counts.
func Loopback(bind string) (bool, error) {
	host, port, err := net.SplitHostPort(bind)
	if err != nil || strings.ContainsAny(host, "/@ ") {
		return false, errors.New("want HOST:PORT, such as 127.0.0.1:7070")
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return false, errors.New("want HOST:PORT, with a port up to 65535")
	}
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost"), nil
}

func (g GRPC) Validate() error {
	errs := []error{unique("service_aliases[%d]", g.ServiceAliases, strings.Clone)}
	for i, alias := range g.ServiceAliases {
		key := fmt.Sprintf("service_aliases[%d]", i)
		errs = append(errs, under(key, serviceName(alias)))
		if strings.HasPrefix(alias, "outfeed.v1.") || strings.HasPrefix(alias, "grpc.") {
			errs = append(errs, errors.New(key+": the packages outfeed.v1 and grpc are taken"))
		}
	}
	return errors.Join(errs...)
}

func (t Token) Validate() error {
	return errors.Join(dial.CheckToken(t.Token), filter("types", t.Types, maxTypes), filter("tenants", t.Tenants, maxTenants))
}

func (t Track) Validate() error {
	if t.Type == "*" {
		return errors.New("type: has no wildcards; name each type")
	}
	if len(t.Columns) == 0 {
		return errors.New("columns: list the columns to publish")
	}
	return unique("columns[%d]", t.Columns, strings.Clone)
}

func (r Retention) Validate() error {
	if r.Type == "*" {
		return errors.New("type: has no wildcards; name each type")
	}
	if r.CompactAfter == 0 && r.DeleteAfter == 0 {
		return errors.New("set compact_after, delete_after or both")
	}
	return nil
}

func (l Limits) Validate() error {
	if 2*l.ReplayConnections >= dburl.PoolSize {
		return fmt.Errorf("replay_connections: must be below half of the pool's %d connections, since reads of state take as many again", dburl.PoolSize)
	}
	return nil
}

func (s Source) Validate() error { return checkID(s.ID) }

func (s Sink) Validate() error { return checkID(s.ID) }

func (f From) Validate() error {
	errs := []error{filter("types", f.Types, maxTypes), filter("event_types", f.EventTypes, maxTypes), filter("tenants", f.Tenants, maxTenants)}
	if f.URI != nil {
		errs = append(errs, f.Config.Validate())
	} else if f.Token != "" || f.Service != "" || f.Client != (tlsconf.Client{}) {
		errs = append(errs, errors.New("uri: is required with token, service or TLS settings; without it the sink reads this feed"))
	}
	if f.Service != "" {
		errs = append(errs, under("service", serviceName(f.Service)))
	}
	if f.Start != "" && f.Start != StartBeginning && f.Start != StartNow {
		errs = append(errs, errors.New("start: want beginning or now"))
	}
	return errors.Join(errs...)
}

var id = regexp.MustCompile(`^[\pL\pN][\pL\pN_.-]{0,127}$`)

func checkID(s string) error {
	if !id.MatchString(s) {
		return errors.New("id: want up to 128 letters, digits, dots, dashes and underscores, beginning with a letter or digit")
	}
	return nil
}

func serviceName(name string) error {
	if !protoreflect.FullName(name).IsValid() {
		return errors.New("want a service's full name, such as com.example.EventService")
	}
	return nil
}

// filter refuses an empty list, which could mean either all or none, and one that no subscription would take.
func filter(key string, values []string, most int) error {
	if values != nil && len(values) == 0 {
		return errors.New(key + ": is empty; leave the key out to mean all")
	}
	if len(values) > most {
		return fmt.Errorf("%s: has %d entries; the limit is %d", key, len(values), most)
	}
	if slices.ContainsFunc(values, func(v string) bool { return strings.ContainsRune(v, 0) }) {
		return errors.New(key + ": has a NUL character")
	}
	if slices.Contains(values, "*") {
		return errors.New(key + ": has no wildcards; leave the key out to mean all")
	}
	return unique(key+"[%d]", values, strings.Clone)
}

// unique reports the items that repeat a value. key has a %d for the index.
func unique[T any](key string, items []T, value func(T) string) error {
	var errs []error
	seen := map[string]int{}
	for i, item := range items {
		if first, ok := seen[value(item)]; ok && value(item) != "" {
			errs = append(errs, fmt.Errorf(key+": is the same as "+key, i, first))
		} else {
			seen[value(item)] = i
		}
	}
	return errors.Join(errs...)
}

func under(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", key, err)
}

func (f *File) checkStandby() error {
	switch {
	case f.Standby == "":
		return nil
	case !dburl.IsPostgres(f.Standby) || !dburl.IsPostgres(f.Database):
		return errors.New("both it and the database must be postgres:// URLs")
	}
	return dburl.Check(f.Standby)
}
