package pull

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/outfeed/outfeed/connector"
	"github.com/outfeed/outfeed/connector/grpcpull"
	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/host"
	"github.com/outfeed/outfeed/internal/lease"
	"github.com/outfeed/outfeed/internal/rpcerr"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// reflectWithin is how long the start waits for a server's descriptors before it leaves them to the task.
const reflectWithin = 2 * time.Second

// Kind is `kind: grpc_pull`.
var Kind = connector.SourceKind[Config]{Name: "grpc_pull", Check: checkFiles, Prepare: prepare}

func checkFiles(source connector.Source, c Config) error {
	if !c.local() || c.Method == "" {
		return nil
	}
	_, err := c.plan(context.Background(), source.ID, nil)
	return err
}

func prepare(ctx context.Context, env connector.SourceEnv, c Config) (connector.Task, func(), error) {
	db, err := sqldb.New(host.Database(env.Feed))
	if err == nil {
		err = lease.Check(ctx, db)
	}
	if err != nil {
		return nil, nil, err
	}
	conn, err := c.connect(env.Logger)
	if err != nil {
		return nil, nil, err
	}
	p := &puller{env: env, config: c, conn: conn}
	if err := p.planEarly(ctx); err != nil {
		_ = conn.Close()
		return nil, nil, err
	}
	return p.run, func() { _ = conn.Close() }, nil
}

type puller struct {
	env    connector.SourceEnv
	config Config
	conn   grpc.ClientConnInterface
	plan   *plan
}

// planEarly lets a mistake in the configuration stop the start. A server that is away, or refuses us, does not.
func (p *puller) planEarly(ctx context.Context) error {
	if p.config.local() {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, reflectWithin)
	defer cancel()
	found, err := p.config.plan(limited, p.env.ID, p.conn)
	if err == nil {
		p.plan = found
	}
	if rpcerr.Of(err) != rpcerr.None {
		return ctx.Err()
	}
	return err
}

func (p *puller) run(ctx context.Context) error {
	if p.plan == nil {
		found, err := p.config.plan(ctx, p.env.ID, p.conn)
		if rpcerr.Of(err).Transient() {
			return err
		}
		if err != nil {
			return fault.Permanent(err)
		}
		p.plan = found
	}
	settings := p.plan.source(ctx, p.conn)
	settings.Logger, settings.OnHealth = p.env.Logger, p.env.Health
	source, err := grpcpull.New(ctx, p.env.Feed, settings)
	if err != nil {
		return err
	}
	return fault.Permanent(source.Run(ctx))
}
