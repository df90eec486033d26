package links

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/audit"
	"github.com/shardhelm/shardhelm/internal/cluster/generation"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// Rotate gives a node's link a new password, with no moment in which a router has a wrong one:
//
//  1. An interim role, which acts as the link's, gets a password. All routers and gateways switch to it.
//  2. The link's role gets its new password, and all switch back.
//  3. The interim role may no longer sign in.
//
// The links work after each step. If this is interrupted, a console finishes it by RotateDue.
func Rotate(ctx context.Context, c *cluster.Cluster, name, by string) (outcome Outcome, err error) {
	err = exclusively(ctx, c, func(ctx context.Context) error {
		nodes, err := c.Nodes(ctx)
		if err != nil {
			return err
		}
		node, err := nodes.Named(name)
		if err != nil {
			return err
		}
		r, err := prepareRotation(ctx, c, nodes, node)
		if err != nil {
			return err
		}
		if err := c.Queries.AddDueRotations(ctx, queries.AddDueRotationsParams{NodeIds: []int32{int32(node.ID)}, CutOff: []string{}}); err != nil {
			return c.Coordinator().Wrap(err)
		}
		outcome, err = rotate(ctx, c, []rotation{r}, by)
		return err
	})
	return outcome, err
}

// Expose records that a routing worker which leaves knows every link's password. Call it in the transaction that takes the worker out of use.
func Expose(ctx context.Context, q *queries.Queries, nodes cluster.Nodes, leaving cluster.Node) error {
	due := queries.AddDueRotationsParams{CutOff: []string{leaving.Name}}
	for _, node := range nodes {
		if node.ID != leaving.ID {
			due.NodeIds = append(due.NodeIds, int32(node.ID))
		}
	}
	return q.AddDueRotations(ctx, due)
}

// RotateDue gives new passwords to the links that are due for one. It leaves those that it cannot reach for a later call, and returns why.
func RotateDue(ctx context.Context, c *cluster.Cluster, by string) error {
	if due, err := c.Queries.ListDueRotations(ctx); err != nil || len(due) == 0 {
		return c.Coordinator().Wrap(err)
	}
	return exclusively(ctx, c, func(ctx context.Context) error {
		due, err := c.Queries.ListDueRotations(ctx)
		if err != nil {
			return c.Coordinator().Wrap(err)
		}
		nodes, err := c.Nodes(ctx)
		if err != nil {
			return err
		}
		var ready []rotation
		var failures []error
		for _, d := range due {
			r, err := prepareRotation(ctx, c, nodes, nodes.Get(topology.NodeID(d.NodeID)))
			if errors.Is(err, errNoLink) {
				err = c.Queries.DeleteDueRotation(ctx, queries.DeleteDueRotationParams(d))
			} else if err == nil {
				ready = append(ready, r)
			}
			failures = append(failures, err)
		}
		if len(ready) > 0 {
			_, err = rotate(ctx, c, ready, by)
		}
		return errors.Join(append(failures, err)...)
	})
}

var errNoLink = verdict.Problemf("no_link", "No link leads to the coordinator, since no worker routes.").Err()

// rotation is a link whose interim role can sign in.
type rotation struct {
	node cluster.Node
	// toInterim makes the coordinator's link sign in as that role.
	toInterim string
}

func signInAs(node cluster.Node, role, password string) string {
	return ddl.AlterUserMapping(topology.LinkServer(node.ID), "SET", "user="+role, "password="+password)
}

// prepareRotation makes sure that every router could sign in as the node's interim role.
func prepareRotation(ctx context.Context, c *cluster.Cluster, nodes cluster.Nodes, node cluster.Node) (r rotation, err error) {
	link, found, err := linkTo(ctx, c, node.ID)
	if err != nil || !found || !slices.Contains(nodes.IDs(), node.ID) {
		return r, cmp.Or(err, errNoLink)
	}
	if err := checkRotatable(ctx, c, node); err != nil {
		return r, err
	}
	interim := c.InterimLinkRole(node.ID)
	role, password := routing.Credentials(link)
	if r.node, r.toInterim = node, signInAs(node, interim, password); role == interim {
		return r, nil // an earlier try got this far
	}
	password = rand.Text()
	r.toInterim = signInAs(node, interim, password)
	if err := on(ctx, node, func(conn *cluster.Conn) error { return allowLogin(ctx, c, conn, interim, password) }); err != nil {
		return r, err
	}
	for _, router := range append(nodes.Routing(), c.Coordinator()) {
		// A routing worker that is away has no clients to fail.
		if err := routing.Try(ctx, c, router, node, []string{r.toInterim}, nil); pgerr.Code(err) != "" && !pgerr.HasCode(err, pgerrcode.CannotConnectNow) {
			_ = on(ctx, node, func(conn *cluster.Conn) error { return forbidLogin(ctx, conn, interim) }) // nobody knows its password
			return r, verdict.Problemf("link", "While the password changes, the link signs in to %s as role %s, and %s cannot. Make pg_hba.conf admit "+
				"that role too. The error was on %s.", node, interim, router, pgerr.Describe(err)).Err()
		}
	}
	return r, nil
}

// checkRotatable refuses a worker that does not answer, or that may belong to the cluster of which this coordinator is a copy.
func checkRotatable(ctx context.Context, c *cluster.Cluster, node cluster.Node) error {
	if node.ID == topology.CoordinatorID {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, nodeLimit)
	defer cancel()
	switch reading, err := generation.Read(ctx, c, node); {
	case err != nil:
		return verdict.Problemf("node_unreachable", "Cannot reach %s.", pgerr.Describe(err)).Err()
	case reading.CoordinatorLost() > 0:
		return verdict.Problemf(HazardWentBack, "%s Accept that on the coordinator's page first.", reading.Describe(node.Name)).Err()
	}
	return nil
}

func rotate(ctx context.Context, c *cluster.Cluster, rotations []rotation, by string) (Outcome, error) {
	due, err := c.Queries.ListDueRotations(ctx)
	if err != nil {
		return Outcome{}, c.Coordinator().Wrap(err)
	}
	var toInterim, back []string
	for _, r := range rotations {
		toInterim = append(toInterim, r.toInterim)
	}
	if _, err := publish(ctx, c, running(ctx, toInterim)); err != nil {
		return Outcome{}, err
	}
	fault.At(ctx, fault.OnInterimRole)
	for _, r := range rotations {
		role, password := c.LinkRole(r.node.ID), rand.Text()
		if err := on(ctx, r.node, func(conn *cluster.Conn) error { return allowLogin(ctx, c, conn, role, password) }); err != nil {
			return Outcome{}, err
		}
		back = append(back, signInAs(r.node, role, password))
	}
	outcome, err := publish(ctx, c, running(ctx, back))
	for _, d := range due {
		if i := slices.IndexFunc(rotations, func(r rotation) bool { return int32(r.node.ID) == d.NodeID }); err == nil && i >= 0 {
			err = finishRotation(ctx, c, rotations[i].node, d, by)
		}
	}
	return outcome, err
}

func running(ctx context.Context, statements []string) func(pgx.Tx) error {
	return func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, strings.Join(statements, ";\n"))
		return err
	}
}

func finishRotation(ctx context.Context, c *cluster.Cluster, node cluster.Node, due queries.ShardhelmDueRotation, by string) error {
	err := on(ctx, node, func(conn *cluster.Conn) error {
		for _, router := range due.CutOff {
			if err := conn.Q.EndLinkSessions(ctx, queries.EndLinkSessionsParams{Roles: rolesOf(c, node), Ending: topology.LinkOriginSeparator + router}); err != nil {
				return fmt.Errorf("end the sessions of %s: %w", router, err)
			}
		}
		return forbidLogin(ctx, conn, c.InterimLinkRole(node.ID))
	})
	if err != nil {
		return err
	}
	return c.Transact(ctx, func(tx pgx.Tx) error {
		q := queries.New(tx)
		if err := q.DeleteDueRotation(ctx, queries.DeleteDueRotationParams(due)); err != nil {
			return err
		}
		return audit.Record(ctx, q, audit.Event{Kind: audit.Node, By: by, Message: fmt.Sprintf("Gave the link to %s a new password.", node)})
	})
}
