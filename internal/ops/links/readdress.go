package links

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/audit"
	"github.com/shardhelm/shardhelm/internal/cluster/generation"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// Request says where a worker is now.
type Request struct {
	Name string
	// URL is empty if it stays.
	URL string
	// LinkAddress is nil if it was not given. It then stays, unless the URL has another address.
	LinkAddress *string
}

// Change is some requests that take effect together.
type Change struct {
	Requests []Request
	Accepted []string
	By       string
	// LeaveFormer says not to connect to the former addresses, where the cluster that was backed up may still be running. That goes for its
	// gateways too, so the gateway is switched off.
	LeaveFormer bool
}

// Readdress checks that each address leads to its worker, and returns once all routers and gateways that answer use it.
// It also puts right a link that was altered by hand, or whose role has another password.
func Readdress(ctx context.Context, c *cluster.Cluster, change Change) (outcome Outcome, err error) {
	err = exclusively(ctx, c, func(ctx context.Context) error {
		moves, err := change.prepare(ctx, c)
		if err != nil {
			return err
		}
		if outcome, err = publish(ctx, c, func(tx pgx.Tx) error { return change.record(ctx, c, tx, moves) }); err != nil {
			return err
		}
		for _, m := range moves {
			err = errors.Join(err, m.leaveFormer(ctx, c))
		}
		return err
	})
	return outcome, err
}

func (change Change) prepare(ctx context.Context, c *cluster.Cluster) ([]move, error) {
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	v, moves := verdict.New(), make([]move, len(change.Requests))
	for i, r := range change.Requests {
		var hazards []verdict.Hazard
		if moves[i], hazards, err = check(ctx, c, nodes, r, change.LeaveFormer); err != nil {
			return nil, err
		}
		v.Hazards = append(v.Hazards, hazards...)
	}
	if err := v.Permit(change.Accepted); err != nil {
		return nil, err
	}
	for i := range moves {
		if err := moves[i].probe(ctx, c); err != nil {
			return nil, err
		}
	}
	return moves, nil
}

var errOtherServer = errors.New("it leads to another server than the URL does")

// probe makes sure that the coordinator's server reaches the very server that the console does. An old primary has the same identity.
func (m *move) probe(ctx context.Context, c *cluster.Cluster) error {
	link, found, err := linkTo(ctx, c, m.moved.ID)
	if err != nil || !found {
		return cmp.Or(err, verdict.Problemf("link", "The coordinator's link to %s has been dropped. Restore it from a backup.", m.moved).Err())
	}
	return on(ctx, m.moved, func(conn *cluster.Conn) error {
		// A copy may be from before the last rotation, and a former primary may have been shut out.
		role, password := routing.Credentials(link)
		if err := allowLogin(ctx, c, conn, role, password); err != nil {
			return fmt.Errorf("set the link's password: %w", err)
		}
		m.moved = routing.FindRoots(ctx, c, m.moved)
		err := routing.Try(ctx, c, c.Coordinator(), m.moved, nil, func(session string) error {
			arrived, err := conn.Q.HasSessionNamed(ctx, session)
			if err == nil && !arrived {
				return errOtherServer
			}
			return err
		})
		if err != nil {
			return verdict.Problemf("link", "The coordinator's server could not use this link to %s: %s. Check the link address, and that the worker's "+
				"pg_hba.conf admits all roles from the coordinator's address. Nothing was changed.", m.moved, pgerr.Describe(err)).At("link_address").Err()
		}
		return nil
	})
}

func (change Change) record(ctx context.Context, c *cluster.Cluster, tx pgx.Tx, moves []move) error {
	q, by := queries.New(tx), change.By
	if change.LeaveFormer {
		if err := switchGatewayOff(ctx, c, tx); err != nil {
			return err
		}
	}
	for _, m := range moves {
		if err := routing.Readdress(ctx, tx, m.moved); err != nil {
			return err
		}
		message := fmt.Sprintf("Pointed %s at %s.", m.moved, m.moved.Address())
		if address := m.moved.LinkAddress(); address != "" {
			message += " Its link goes to " + address + "."
		}
		if !m.reading.Agrees() {
			if err := generation.Accept(ctx, q, m.moved, m.reading); err != nil {
				return err
			}
			message += " Accepted: " + m.reading.Describe(m.moved.Name)
		}
		if err := audit.Record(ctx, q, audit.Event{Kind: audit.Node, By: by, Message: message}); err != nil {
			return err
		}
	}
	return nil
}

func switchGatewayOff(ctx context.Context, c *cluster.Cluster, tx pgx.Tx) error {
	nodes, err := c.AllNodes(ctx)
	if err != nil {
		return err
	}
	return cmp.Or(queries.New(tx).SetGatewayLinkAddress(ctx, ""), routing.AimLinks(ctx, tx, "", nodes.Workers()))
}

// leaveFormer sees to it that nothing is written at the former address any more.
func (m *move) leaveFormer(ctx context.Context, c *cluster.Cluster) error {
	if m.moved.HasURLOf(m.former) {
		return nil
	}
	defer c.Disconnect(m.former)
	// A link that goes through a gateway has kept its options. Altering it makes the coordinator's sessions connect again.
	err := c.Transact(ctx, running(ctx, []string{ddl.TouchServer(topology.LinkServer(m.moved.ID))}))
	if err != nil || !m.fences {
		return c.Coordinator().Wrap(err)
	}
	err = on(ctx, m.former, func(conn *cluster.Conn) error {
		roles := rolesOf(c, m.former)
		if !m.sameServer {
			if err := cmp.Or(forbidLogin(ctx, conn, roles[0]), forbidLogin(ctx, conn, roles[1])); err != nil {
				return err
			}
		}
		return cmp.Or(conn.Q.EndLinkSessions(ctx, queries.EndLinkSessionsParams{Roles: roles}), conn.Q.EndJobSessions(ctx, c.JobPrefix()))
	})
	if err != nil {
		return fmt.Errorf("%s has its new address, but its links could not be shut out of the former one: %w", m.moved, err)
	}
	return nil
}
