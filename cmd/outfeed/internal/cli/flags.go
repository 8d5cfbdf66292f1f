package cli

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/dial"
	"github.com/outfeed/outfeed/internal/tlsconf"
)

// setting is a flag that an OUTFEED_* variable can also set. The flag wins.
type setting struct {
	value string
	// origin is the flag or the variable that set value.
	origin string
	flag   string
}

func (s *setting) add(flags *pflag.FlagSet, name, usage string) {
	s.flag, s.origin = "--"+name, "OUTFEED_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
	s.value = os.Getenv(s.origin)
	flags.Var(s, name, usage+" [$"+s.origin+"]")
}

func (s *setting) Set(value string) error {
	// As from --db "$UNSET", which must not quietly mean the default.
	if value == "" {
		return errors.New("it is empty")
	}
	s.value, s.origin = value, s.flag
	return nil
}

// String is what help shows as the default, so it is never the value.
func (s *setting) String() string { return "" }

func (s *setting) Type() string { return "string" }

// override returns what replaces key in the configuration file: one value or none.
func (s *setting) override(key string) []config.Override {
	if s.value == "" {
		return nil
	}
	return []config.Override{{Key: key, Value: s.value, Origin: s.origin}}
}

// clientFlags are the flags of a command that talks to a running server.
type clientFlags struct {
	addr, token, ca, cert, key, serverName setting

	defaultAddr string
}

// add adds the flags, for the feed's gRPC address unless defaultAddr is set.
func (f *clientFlags) add(cmd *cobra.Command) {
	f.defaultAddr = cmp.Or(f.defaultAddr, config.DefaultGRPC)
	flags := cmd.Flags()
	f.addr.add(flags, "addr", "the server's `HOST:PORT`, with commas between replicas; https://, --ca, --cert or --server-name turns TLS on (default "+f.defaultAddr+")")
	f.token.add(flags, "token", "a bearer `TOKEN`")
	f.ca.add(flags, "ca", "a PEM `FILE` of CAs to trust instead of the system's")
	f.cert.add(flags, "cert", "a PEM `FILE` with a client certificate")
	f.key.add(flags, "key", "a PEM `FILE` with its private key")
	f.serverName.add(flags, "server-name", "the `NAME` in the server's certificate, if it is not the host's")
}

// address is where the flags point, for messages.
func (f *clientFlags) address() string { return cmp.Or(f.addr.value, f.defaultAddr) }

// dial returns a connection that the caller closes.
func (f *clientFlags) dial(log *slog.Logger) (*grpc.ClientConn, error) {
	c, err := f.settings()
	if err != nil {
		return nil, err
	}
	return c.Dial(log)
}

// dialReplicas is dial for a consumer that runs for long, and must leave a connection that has gone silent.
func (f *clientFlags) dialReplicas(log *slog.Logger) (*consumer.Conn, error) {
	c, err := f.settings()
	if err != nil {
		return nil, err
	}
	target, options, err := c.Target(log)
	if err != nil {
		return nil, err
	}
	return consumer.Dial([]string{target}, options...)
}

func (f *clientFlags) settings() (dial.Config, error) {
	c := dial.Config{
		URI:    strings.Split(f.address(), ","),
		Token:  f.token.value,
		Client: tlsconf.Client{CA: f.ca.value, Cert: f.cert.value, Key: f.key.value, ServerName: f.serverName.value},
	}
	if err := c.Validate(); err != nil {
		return c, usageError("%s", strings.NewReplacer("uri:", f.addr.origin+":", "token:", f.token.origin+":").Replace(err.Error()))
	}
	return c, nil
}
