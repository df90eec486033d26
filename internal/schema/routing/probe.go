package routing

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
)

// ErrOtherDatabase says that a link reaches a database which is not its node.
var ErrOtherDatabase = errors.New("the link leads to another database")

// AsOrdinaryRole makes a superuser's session read as an ordinary role, since postgres_fdw lets a superuser do what the application may not.
const AsOrdinaryRole = "SELECT set_config('role', 'pg_read_all_data', false) WHERE current_setting('is_superuser') = 'on'"

// ReadThrough reads a node's identity through a router's link, as the application would read a row.
func ReadThrough(ctx context.Context, c *cluster.Cluster, router *cluster.Conn, node topology.NodeID) error {
	router.MarkNotReusable() // The session keeps the remote connection that it opens.
	var reached cluster.Identity
	err := router.QueryRow(ctx, "SELECT cluster_id, node_id FROM "+topology.LinkProbe(node).String()).Scan(&reached.Cluster, &reached.Node)
	if pgerr.IsNoRows(err) || err == nil && reached != (cluster.Identity{Cluster: c.ID, Node: node}) {
		return ErrOtherDatabase
	}
	return err
}

// Probe reads through some of a routing worker's links.
func Probe(ctx context.Context, c *cluster.Cluster, conn *cluster.Conn, nodes cluster.Nodes) error {
	for _, node := range nodes {
		if err := ReadThrough(ctx, c, conn, node.ID); err != nil {
			return fmt.Errorf("%s cannot use its link to %s. Check that node's link address, and that its pg_hba.conf "+
				"asks the routing worker's address for a password. The error was on %w", conn.Node, node, conn.Node.Wrap(err))
		}
	}
	return nil
}

// Try reads through a router's link as it would be if it went straight to the node, after some statements. It keeps nothing. While
// the link is open, it calls reached with the name of the link's session.
func Try(ctx context.Context, c *cluster.Cluster, router, node cluster.Node, statements []string, reached func(session string) error) error {
	conn, err := router.Connect(ctx, cluster.Session{Name: "shardhelm link probe"})
	if err != nil {
		return err
	}
	defer conn.Release(ctx)
	if err := conn.Run(ctx, "BEGIN"); err != nil {
		return err
	}
	if node.ID != topology.CoordinatorID {
		if err := AimLinks(ctx, conn, "", cluster.Nodes{node}); err != nil {
			return err
		}
	}
	if err := conn.Run(ctx, append(statements, AsOrdinaryRole)...); err != nil {
		return err
	}
	if err := ReadThrough(ctx, c, conn, node.ID); err != nil || reached == nil {
		return router.Wrap(err)
	}
	return reached(fmt.Sprintf("%s%d", topology.LinkSessionPrefix, conn.PgConn().PID()))
}

// FindRoots returns the node with the root certificates that the coordinator's server needs for its link, if it lacks any.
func FindRoots(ctx context.Context, c *cluster.Cluster, node cluster.Node) cluster.Node {
	lacksRoots := func(n cluster.Node) bool {
		err := Try(ctx, c, c.Coordinator(), n, nil, nil)
		return err != nil && strings.Contains(pgerr.Describe(err), "certificate")
	}
	if others := node.WithOtherRoots(); len(others) > 0 && lacksRoots(node) {
		for _, other := range others {
			if !lacksRoots(other) {
				return other
			}
		}
	}
	return node
}
