package cli

import (
	"errors"
	"net"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
	"github.com/outfeed/outfeed/cmd/outfeed/internal/server"
)

func serveCommand(a *app) *cobra.Command {
	flags := serveFlags{database: databaseFlags{app: a}}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the feed, and run its sources and sinks",
		Long: `Migrate Outfeed's tables, install the triggers, serve the feed and the dashboard, and run the
sources and sinks. Tokens, TLS, retention, sources and sinks need a file. See
docs/operations.md.

--track takes a table's exact name or a pattern, and then options that are named like the
keys of track in the file. The type defaults to the table's name without its schema. The
columns default to those that the table has when it is first tracked, except those named
like secrets; a column added later stays private until columns= names it. where= comes last,
and may hold colons. The flag replaces the file's entry for the same type or pattern, but
keeps its exclusions. See docs/tracking.md#what-is-published.`,
		Example: `  outfeed serve --config outfeed.yaml
  outfeed serve --db postgres://localhost/app --track tenants
  outfeed serve --db postgres://localhost/app --track 'public.*:exclude=sessions,users.notes'
  outfeed serve --db postgres://localhost/app --track billing.orders:type=order:columns=id,total:tenant=org_id`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(flags.tracks) > 0 {
				return nil // further tables
			}
			return noArgs(cmd, args)
		},
		RunE: func(cmd *cobra.Command, tables []string) error {
			changes := server.Watch(flags.database.config.value)
			defer changes.Close()
			load := func() (*config.File, error) { return flags.load(cmd, tables) }
			file, err := load()
			if err != nil {
				return err
			}
			s, err := server.Start(cmd.Context(), file, a.Kinds, a.log)
			if err == nil {
				s.Follow(changes, load)
				err = s.Wait()
			}
			if err == nil || errors.Is(err, server.ErrStopped) {
				return nil
			}
			return exitError{exitFailure, err} // also after a signal, which is how a server ends
		},
	}
	flags.add(cmd)
	return cmd
}

// serveFlags are what lies over a server's configuration file.
type serveFlags struct {
	database        databaseFlags
	binds           bindFlags
	listen          listenHost
	unauthenticated bool
	tracks          []string
}

func (f *serveFlags) add(cmd *cobra.Command) {
	f.database.add(cmd)
	f.listen.add(cmd)
	f.binds.add(cmd)
	cmd.Flags().StringArrayVar(&f.tracks, "track", nil, "publish the changes to a `TABLE`, or to all that match a pattern such as 'public.*'; repeatable; may be followed by "+trackOptions)
	cmd.Flags().BoolVar(&f.unauthenticated, "allow-unauthenticated", false, "allow an address beyond loopback with no authentication")
}

// load reads the file anew at each call, and logs its warnings. tables are further values of --track.
func (f *serveFlags) load(cmd *cobra.Command, tables []string) (*config.File, error) {
	tracks, err := parseTracks(slices.Concat(f.tracks, tables))
	if err != nil {
		return nil, err
	}
	overrides := slices.Concat(f.listen.defaults(), f.binds.overrides())
	if cmd.Flags().Changed("allow-unauthenticated") {
		overrides = append(overrides, config.Override{Key: "allow_unauthenticated", Value: strconv.FormatBool(f.unauthenticated), Origin: "--allow-unauthenticated"})
	}
	file, warnings, err := f.database.load(overrides...)
	if err != nil {
		return nil, err
	}
	if err := file.AddTracks(tracks); err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		f.database.app.log.Warn(warning.Message, "key", warning.Key)
	}
	return file, nil
}

// bindFlags are the addresses of the two listeners.
type bindFlags struct{ grpc, http setting }

func (f *bindFlags) add(cmd *cobra.Command) {
	f.grpc.add(cmd.Flags(), "grpc", "the `HOST:PORT` to serve gRPC on (default "+config.DefaultGRPC+")")
	f.http.add(cmd.Flags(), "http", "the `HOST:PORT` to serve HTTP on (default "+config.DefaultHTTP+")")
}

func (f *bindFlags) overrides() []config.Override {
	return slices.Concat(f.grpc.override("grpc.bind"), f.http.override("http.bind"))
}

// listenHost moves the listeners that have no address of their own off loopback, as a container must.
type listenHost struct{ host setting }

func (l *listenHost) add(cmd *cobra.Command) {
	l.host.add(cmd.Flags(), "listen", "the `HOST` of the listeners whose address is not set (default 127.0.0.1)")
}

func (l *listenHost) defaults() []config.Override {
	if l.host.value == "" {
		return nil
	}
	at := func(key, usual string) config.Override {
		_, port, _ := net.SplitHostPort(usual)
		return config.Override{Key: key, Value: net.JoinHostPort(l.host.value, port), Origin: l.host.origin, Default: true}
	}
	return []config.Override{at("grpc.bind", config.DefaultGRPC), at("http.bind", config.DefaultHTTP)}
}
