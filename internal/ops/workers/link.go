package workers

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/ops/links"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
)

// linkTuning holds the options that make postgres_fdw fast enough for an application's queries.
var linkTuning = []string{
	"batch_size=500",
	"fetch_size=1000",
	"async_capable=true",
	"parallel_commit=true",
	"connect_timeout=5",
	"application_name=" + topology.LinkSessionPrefix + "%p",
}

// createLink gives the link a new password each time, so that only the user mapping ever holds it.
func (w worker) createLink(ctx context.Context) error {
	w.run.SetActivity("Creating the link to %s.", w.node)
	password := rand.Text()
	if err := w.run.On(ctx, w.node, func(conn *cluster.Conn) error { return links.CreateRole(ctx, w.run.Cluster, conn, password) }); err != nil {
		return err
	}
	options, err := w.node.LinkOptions()
	if err != nil {
		return err
	}
	server := topology.LinkServer(w.node.ID)
	credentials := []string{"user=" + w.run.Cluster.LinkRole(w.node.ID), "password=" + password}
	return w.run.On(ctx, w.run.Cluster.Coordinator(), func(conn *cluster.Conn) error {
		return conn.Run(ctx, slices.Concat(
			[]string{ddl.InstallWrapper, ddl.DropLink(server)}, ddl.CreateLink(server, append(options, linkTuning...), credentials),
			[]string{ddl.CreateLinkProbe(w.node.ID), ddl.CreateCopyLink(w.node.ID)})...)
	})
}

// probeWorkerLink probes the link as it goes straight to the worker, which it must be able to whenever the gateway is switched off.
// With the gateway on, it then probes the link through that.
func (w worker) probeWorkerLink(ctx context.Context) error {
	c := w.run.Cluster
	if rooted := routing.FindRoots(ctx, c, w.node); rooted != w.node {
		w.node = rooted
		err := c.Transact(ctx, func(tx pgx.Tx) error {
			return cmp.Or(rooted.RecordAddress(ctx, tx), routing.AimLinks(ctx, tx, "", cluster.Nodes{rooted}))
		})
		if err != nil {
			return err
		}
	}
	if err := w.probeLink(ctx); err != nil {
		return err
	}
	if err := c.Transact(ctx, func(tx pgx.Tx) error { return routing.FollowSwitch(ctx, tx, w.node) }); err != nil {
		return err
	}
	gateway, err := c.Queries.GetGatewayLinkAddress(ctx)
	if err != nil || gateway == "" {
		return err
	}
	if err := w.run.On(ctx, c.Coordinator(), func(conn *cluster.Conn) error { return w.readThroughLink(ctx, conn) }); err != nil {
		return fmt.Errorf("the coordinator's server cannot reach %s through the gateway at %s. The error was on the %w", w.node, gateway, err)
	}
	return nil
}

func (w worker) probeLink(ctx context.Context) error {
	w.run.SetActivity("Reading from %s through the link.", w.node)
	err := w.run.On(ctx, w.run.Cluster.Coordinator(), func(conn *cluster.Conn) error {
		server, err := conn.Q.DescribeServer(ctx)
		if err != nil {
			return err
		}
		err = w.readThroughLink(ctx, conn)
		if !server.Superuser || !asksNoPassword(err) {
			return err
		}
		w.run.Note("%s asks for no password, so the link is allowed to sign in without one", w.node)
		if err := conn.Run(ctx, "RESET ROLE", ddl.AlterUserMapping(topology.LinkServer(w.node.ID), "ADD", "password_required=false")); err != nil {
			return err
		}
		return w.readThroughLink(ctx, conn)
	})
	switch {
	case err == nil:
		return nil
	case asksNoPassword(err):
		return fmt.Errorf("%s lets the link in without a password, which postgres_fdw allows only to superusers. "+
			"Make its pg_hba.conf ask the coordinator's address for scram-sha-256", w.node)
	}
	return fmt.Errorf("the coordinator's server cannot use its link to %s. Check the link address, and that the worker's "+
		"pg_hba.conf admits all roles from the coordinator's address. The error was on the %w", w.node, err)
}

func (w worker) readThroughLink(ctx context.Context, conn *cluster.Conn) error {
	if err := conn.Run(ctx, routing.AsOrdinaryRole); err != nil {
		return err
	}
	return routing.ReadThrough(ctx, w.run.Cluster, conn, w.node.ID)
}

func asksNoPassword(err error) bool {
	return pgerr.HasCode(err, pgerrcode.ProhibitedSQLStatementAttemptedSQLRoutineException)
}
