package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/terminal"
	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/internal/dial"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
)

const (
	// With --once, the producer has exportPatience to come up or back, and so has the lease of a killed mirror to
	// run out. A failure has exportAttempts to pass.
	exportPatience = 10 * time.Second
	exportAttempts = 3
)

type mirroring struct {
	*app
	client clientFlags
	config consumer.Config
	once   bool
}

func mirrorCommand(a *app) *cobra.Command {
	database := databaseFlags{app: a}
	m := mirroring{app: a}
	cmd := &cobra.Command{
		Use:   "mirror --db URL",
		Short: "Keep a copy of a server's tracked tables in another database",
		Long: `Keep a copy of a server's tracked tables in another database. It opens no port, and waits
through outages. See docs/guides/copy-tables.md.

With --once it makes an export, and a second run brings that up to date. --tenant copies no
row of a table without a tenant column. Give each copy a --name of its own, or none.

Exit codes: 1 it was refused, or cannot open the copy at its start; with --once, also if a
type is not tracked, a write fails three times, or for 10 s the producer is away or another
process runs the mirror.`,
		Example: `  outfeed mirror --db postgres://localhost/copy
  outfeed mirror --addr app.internal:7070 --db acme.db --tenant acme --once`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if database.db.value == "" {
				return usageError("name the database of the copy with --db")
			}
			file, _, err := database.load()
			if err != nil {
				return err
			}
			conn, err := m.client.dialReplicas(a.log)
			if err != nil {
				return err
			}
			defer conn.Close()
			if m.once {
				if err := m.checkTracked(cmd.Context(), conn); err != nil {
					return err
				}
			}
			db, err := dburl.OpenPrimary(file.Database)
			if err != nil {
				return err
			}
			defer dburl.Close(db)
			// A mistyped database fails here. Once the mirror runs, it waits through outages.
			_, err = consumer.OpenStore(cmd.Context(), db, file.Schema)
			if err == nil && m.config.Name == "" {
				m.config.Name, err = nameCopy(cmd.Context(), db, file.Database, file.Schema)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", dburl.Redact(file.Database), err)
			}
			return m.run(cmd.Context(), db, file.Schema, conn)
		},
	}
	flags := cmd.Flags()
	database.db.add(flags, "db", "the copy: a postgres:// `URL`, or the path of a SQLite file")
	database.schema.add(flags, "schema", "the `NAME` of the schema for Outfeed's own tables in the copy (default outfeed)")
	m.client.add(cmd)
	flags.StringVar(&m.config.Name, "name", "", "the mirror's `NAME`, for its checkpoint and in the server's status (default made from the database)")
	flags.StringArrayVar(&m.config.Types, "type", nil, "copy only this `TYPE`; repeat it for more (default every tracked type)")
	flags.StringArrayVar(&m.config.Tenants, "tenant", nil, "copy only the rows of this `TENANT`; repeat it for more")
	flags.BoolVar(&m.once, "once", false, "exit at the first consistent state")
	return cmd
}

// checkTracked keeps an export from lacking a table, or from waiting for one.
func (m *mirroring) checkTracked(ctx context.Context, conn grpc.ClientConnInterface) error {
	ctx, cancel := context.WithTimeout(ctx, exportPatience)
	defer cancel()
	feed, err := pb.NewFeedServiceClient(conn).Describe(ctx, &pb.DescribeRequest{EntityTypes: m.config.Types}, dial.LargeAnswers, grpc.WaitForReady(true))
	if err != nil {
		return m.client.explain(err)
	}
	var tracked []string
	for _, t := range feed.GetTypes() {
		if t.GetTracking() != nil {
			tracked = append(tracked, t.GetName())
		}
	}
	missing := slices.DeleteFunc(slices.Clone(m.config.Types), func(name string) bool { return slices.Contains(tracked, name) })
	if len(missing) > 0 {
		return fmt.Errorf("%s tracks no table as %.100q", m.client.address(), missing)
	}
	if len(tracked) == 0 {
		return fmt.Errorf("%s tracks no table; start it with --track", m.client.address())
	}
	return nil
}

var (
	errExported   = errors.New("the copy is consistent")
	errMirrorRuns = errors.New("another process runs this mirror, and keeps the copy up to date; stop it, or export to another database")
)

func (m *mirroring) run(parent context.Context, db *gorm.DB, schema string, conn grpc.ClientConnInterface) error {
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	progress := fillProgress{log: m.log, tenants: m.config.Tenants}
	if terminal.Is(m.Stderr) {
		progress.out = m.Stderr
	}
	defer progress.clear()
	config := m.config
	config.Logger = m.log
	config.Observe = progress.observe
	if m.once {
		conn = dial.Unreported(conn) // It would stay in the server's status as a consumer that has gone.
		connected := time.Now()
		standingBy := time.AfterFunc(exportPatience, func() { stop(errMirrorRuns) })
		standingBy.Stop()
		defer standingBy.Stop()
		config.Observe = func(s consumer.Status) {
			progress.observe(s)
			if s.Standby {
				standingBy.Reset(exportPatience)
			} else {
				standingBy.Stop()
			}
			switch {
			case s.Copy.Phase == consumer.Consistent:
				stop(errExported)
			case s.Attempts >= exportAttempts:
				stop(s.Err)
			case s.ConnErr == nil:
				connected = time.Now()
			case time.Since(connected) > exportPatience:
				stop(s.ConnErr)
			}
		}
	}
	err := consumer.Run(ctx, conn, config, mirror.New(db, conn, mirror.Config{Schema: schema}))
	if errors.Is(err, consumer.ErrForeign) {
		return fmt.Errorf("%w; if --addr is right, replace the copy's rows after: outfeed checkpoint reset %q --after 0 --db URL", err, config.Name)
	}
	if err != nil || !m.once || errors.Is(context.Cause(ctx), errExported) {
		return err
	}
	return context.Cause(ctx)
}

// fillProgress draws a bar while a mirror fills, and logs when it has become consistent.
type fillProgress struct {
	log     *slog.Logger
	out     io.Writer // nil for no bar
	bar     *progressbar.ProgressBar
	tenants []string
	// settled says that it has been consistent since the last fill.
	settled bool
}

func (p *fillProgress) observe(s consumer.Status) {
	c := s.Copy
	if c.Phase != consumer.Filling {
		p.clear()
		if c.Phase == consumer.Consistent && !p.settled {
			if c.Rows == 0 && len(p.tenants) > 0 {
				p.log.Warn("the fill found no row of these tenants; check their spelling, and that the server's tables are tracked with a tenant column", "tenants", p.tenants)
			}
			p.log.Info("the copy is consistent", "as_of", c.AsOf)
			p.settled = true
		}
		return
	}
	p.settled = false
	if p.out == nil || c.EstimatedRows == 0 {
		return
	}
	// The estimate can be too low, and a full bar would take itself away.
	total := max(c.EstimatedRows, c.Rows+1)
	if p.bar == nil {
		p.bar = terminal.NewProgressBar(p.out, "filling", total)
	}
	p.bar.ChangeMax64(total)
	_ = p.bar.Set64(c.Rows)
}

func (p *fillProgress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}
