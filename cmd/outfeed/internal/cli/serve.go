package cli

import (
	"net"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/config"
)

func init() { addCommand(serveCommand) }

func serveCommand(a *app) *cobra.Command {
	var (
		database           databaseFlags
		grpcBind, httpBind setting
		listen             listenHost
		unauthenticated    bool
		trackFlags         []string
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the feed, and run its sources and sinks",
		Example: `  outfeed serve --config outfeed.yaml
  outfeed serve --db postgres://localhost/app --track tenants
  outfeed serve --db postgres://localhost/app --track billing.orders:type=order:columns=id,total:tenant=org_id`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(trackFlags) > 0 {
				return nil // further tables
			}
			return noArgs(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			tracks, err := parseTracks(append(trackFlags, args...))
			if err != nil {
				return err
			}
			overrides := slices.Concat(listen.defaults(), grpcBind.override("grpc.bind"), httpBind.override("http.bind"))
			if cmd.Flags().Changed("allow-unauthenticated") {
				overrides = append(overrides, config.Override{Key: "allow_unauthenticated", Value: strconv.FormatBool(unauthenticated), Origin: "--allow-unauthenticated"})
			}
			file, warnings, err := database.load(overrides...)
			if err != nil {
				return err
			}
			if err := file.AddTracks(tracks); err != nil {
				return err
			}
			for _, warning := range warnings {
				a.log.Warn(warning.Message, "key", warning.Key)
			}
			return newServer(file, a.log).run(cmd.Context())
		},
	}
	database.add(cmd)
	listen.add(cmd)
	grpcBind.add(cmd.Flags(), "grpc", "the `HOST:PORT` to serve gRPC on (default "+config.DefaultGRPC+")")
	httpBind.add(cmd.Flags(), "http", "the `HOST:PORT` to serve HTTP on (default "+config.DefaultHTTP+")")
	cmd.Flags().StringArrayVar(&trackFlags, "track", nil, "publish the changes to a `TABLE`; repeatable; may be followed by "+trackOptions)
	cmd.Flags().BoolVar(&unauthenticated, "allow-unauthenticated", false, "allow an address beyond loopback with no authentication")
	return cmd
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
