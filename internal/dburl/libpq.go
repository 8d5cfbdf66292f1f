package dburl

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// URLs are written for libpq, and pgx knows only some of its parameters. It sends the others to the server
// as settings, which refuses the connection.

// unsupported are the parameters that have no counterpart here, each with the values that ask for nothing.
var unsupported = map[string][]string{
	"gssdelegation":       {"0"},
	"gssencmode":          {"disable", "prefer"},
	"gsslib":              {"gssapi"},
	"hostaddr":            nil,
	"load_balance_hosts":  {"disable"},
	"oauth_client_id":     nil,
	"oauth_client_secret": nil,
	"oauth_issuer":        nil,
	"oauth_scope":         nil,
	"replication":         {"0", "false", "off", "no"},
	"requirepeer":         nil,
	"requiressl":          {"0"},
	"scram_client_key":    nil,
	"scram_server_key":    nil,
	"sslcompression":      {"0"},
	"sslcrl":              nil,
	"sslcrldir":           nil,
	"sslkeylogfile":       nil,
	"tcp_user_timeout":    {"0"},
}

var tlsVersions = map[string]uint16{"": 0, "tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13}

// libpqOptions are the parameters that this package applies in place of pgx.
type libpqOptions struct {
	keepAlive       net.KeepAliveConfig
	minTLS, maxTLS  uint16
	applicationName string
}

// takeLibpqOptions removes from params those that pgx does not know. Its errors quote no value.
func takeLibpqOptions(params map[string]string) (libpqOptions, error) {
	var failure error
	take := func(name string) string {
		defer delete(params, name)
		return params[name]
	}
	number := func(name string, absent int) int {
		n, err := strconv.ParseUint(cmp.Or(take(name), strconv.Itoa(absent)), 10, 31)
		if err != nil {
			failure = fmt.Errorf("the database URL's parameter %s must be a whole number", name)
		}
		return int(n)
	}
	version := func(name string) uint16 {
		v, known := tlsVersions[strings.ToLower(take(name))]
		if !known {
			failure = fmt.Errorf("the database URL's parameter %s must be a version such as TLSv1.3", name)
		}
		return v
	}
	o := libpqOptions{
		keepAlive: net.KeepAliveConfig{
			Enable:   number("keepalives", 1) != 0,
			Idle:     time.Duration(number("keepalives_idle", 0)) * time.Second,
			Interval: time.Duration(number("keepalives_interval", 0)) * time.Second,
			Count:    number("keepalives_count", 0),
		},
		minTLS:          version("ssl_min_protocol_version"),
		maxTLS:          version("ssl_max_protocol_version"),
		applicationName: take("fallback_application_name"),
	}
	for _, name := range slices.Sorted(maps.Keys(unsupported)) {
		value := take(name)
		if value == "" || slices.Contains(unsupported[name], value) {
			continue
		}
		advice := "remove it"
		if unsupported[name] != nil {
			advice += ", or set it to " + unsupported[name][0]
		}
		return o, fmt.Errorf("the database URL's parameter %s is not supported: %s", name, advice)
	}
	return o, failure
}

// checkParameters judges the parameters of a well-formed URL.
func checkParameters(target string) error {
	_, query, _ := strings.Cut(target, "?")
	values, _ := url.ParseQuery(query) // pgx reports what is malformed
	params := map[string]string{}
	for name, given := range values {
		params[name] = given[len(given)-1]
	}
	_, err := takeLibpqOptions(params)
	return err
}

// applyLibpqOptions makes config honour them.
func applyLibpqOptions(config *pgconn.Config) error {
	o, err := takeLibpqOptions(config.RuntimeParams)
	if err != nil {
		return err
	}
	dialer := &net.Dialer{Timeout: config.ConnectTimeout, KeepAliveConfig: o.keepAlive}
	if !o.keepAlive.Enable {
		dialer.KeepAlive = -1
	}
	config.DialFunc = dialer.DialContext

	secured := []*tls.Config{config.TLSConfig}
	for _, fallback := range config.Fallbacks {
		secured = append(secured, fallback.TLSConfig)
	}
	for _, c := range secured {
		if c != nil {
			c.MinVersion, c.MaxVersion = cmp.Or(o.minTLS, c.MinVersion), o.maxTLS
		}
	}
	if o.applicationName != "" && config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = o.applicationName
	}
	return nil
}
