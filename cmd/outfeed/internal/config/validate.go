package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/internal/check"
	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/internal/dial"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// Validate checks what concerns more than one section.
func (f *File) Validate() error {
	_, schemaErr := sqldb.NewDialect("postgres", f.Schema)
	errs := []error{
		check.Under("database", dburl.Check(f.Database)),
		check.Under("standby", f.checkStandby()),
		check.Under("schema", schemaErr),
		check.Under("grpc.bind", f.exposure(f.GRPC.Listener)),
		check.Under("http.bind", f.exposure(f.HTTP)),
		check.Unique("tokens[%d].name", f.Tokens, func(t Token) string { return t.Name }),
		check.Unique("tokens[%d].token", f.Tokens, func(t Token) string { return t.Token }),
		f.checkTracksDiffer(),
		check.Unique("retention[%d].type", f.Retention, func(r Retention) string { return r.Type }),
		check.Unique("sources[%d].id", f.Sources, func(s connector.Source) string { return s.ID }),
		check.Unique("sinks[%d].id", f.Sinks, func(s connector.Sink) string { return s.ID }),
		f.checkTypes(),
	}
	if f.GRPC.Bind == f.HTTP.Bind && !strings.HasSuffix(f.HTTP.Bind, ":0") {
		errs = append(errs, errors.New("http.bind: is the same as grpc.bind"))
	}
	for i, sink := range f.Sinks {
		if sink.ID != "" && slices.ContainsFunc(f.Sources, func(s connector.Source) bool { return s.ID == sink.ID }) {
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
	loopback, err := check.Loopback(l.Bind)
	switch {
	case err != nil || loopback:
		return err
	case len(f.Tokens) > 0 && l.TLS == nil:
		return check.Warning("tokens reach this address beyond loopback unencrypted; set tls")
	case len(f.Tokens) == 0 && (l.TLS == nil || l.TLS.ClientCA == "") && !f.AllowUnauthenticated:
		return errors.New("anyone who can reach this address beyond loopback could read the whole feed; " +
			"set tokens or tls.client_ca, or else allow_unauthenticated: true (--allow-unauthenticated)")
	}
	return nil
}

func (g GRPC) Validate() error {
	errs := []error{check.Unique("service_aliases[%d]", g.ServiceAliases, strings.Clone)}
	for i, alias := range g.ServiceAliases {
		key := fmt.Sprintf("service_aliases[%d]", i)
		errs = append(errs, check.Under(key, check.ServiceName(alias)))
		if strings.HasPrefix(alias, "outfeed.v1.") || strings.HasPrefix(alias, "grpc.") {
			errs = append(errs, errors.New(key+": the packages outfeed.v1 and grpc are taken"))
		}
	}
	return errors.Join(errs...)
}

func (t Token) Validate() error {
	return errors.Join(dial.CheckToken(t.Token), check.Filter("types", t.Types, check.MaxTypes), check.Filter("tenants", t.Tenants, check.MaxTenants))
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

func (f *File) checkStandby() error {
	switch {
	case f.Standby == "":
		return nil
	case !dburl.IsPostgres(f.Standby) || !dburl.IsPostgres(f.Database):
		return errors.New("both it and the database must be postgres:// URLs")
	}
	return dburl.Check(f.Standby)
}
