package links

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/generation"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// The hazards of a change of address.
const (
	HazardOldPrimary = "old_primary"
	HazardWentBack   = "went_back"
)

// MaxURLBytes bounds a node's URL.
const MaxURLBytes = 2048

// CheckOptions refuses a link address that cannot be read, and a URL that asks for more safety than its link could have.
func CheckOptions(node cluster.Node) (problems []verdict.Problem) {
	if _, _, err := cluster.SplitLinkAddress(node.LinkAddress()); err != nil && node.LinkAddress() != "" {
		problems = append(problems, verdict.Problemf("bad_link_address", "Write the link address as host:port, with commas between several.").At("link_address"))
	}
	if lacks := node.LinkLacks(); len(lacks) > 0 {
		problems = append(problems, verdict.Problemf("link_option", "The link cannot have %s, since the coordinator's PostgreSQL is too old for that. "+
			"Take it out of the URL.", strings.Join(lacks, " or ")).At("url"))
	}
	return problems
}

// Unreachable returns the refusal of a URL that has given an error.
func Unreachable(url string, err error) error {
	if cluster.MayMisreadPassword(url) {
		return verdict.Problemf("node_unreachable", "Cannot reach the database. Its URL has an @ after the host, so the cause is not "+
			"shown, in case that quotes the password. In a password, write @ as %%40, / as %%2F and ? as %%3F.").At("url").Err()
	}
	return verdict.Problemf("node_unreachable", "Cannot reach %s.", pgerr.Describe(err)).At("url").Err()
}

// move is a worker at its former address and at its next.
type move struct {
	former, moved cluster.Node
	reading       generation.Reading
	// fences says that the former address leads to another database that takes writes, and sameServer that both share their roles.
	fences, sameServer bool
}

// check reads both addresses, and changes nothing.
func check(ctx context.Context, c *cluster.Cluster, nodes cluster.Nodes, r Request, leaveFormer bool) (m move, hazards []verdict.Hazard, err error) {
	if m, err = r.read(nodes); err != nil {
		return m, nil, err
	}
	server, err := m.checkNext(ctx, c)
	if _, refused := errors.AsType[*verdict.RefusedError](err); err != nil && !refused {
		err = Unreachable(r.URL, err)
	}
	if err != nil {
		return m, nil, err
	}
	if m.reading.WorkerLost() > 0 || m.reading.CoordinatorLost() > 0 && !m.moved.HasURLOf(m.former) {
		hazards = append(hazards, verdict.Hazard{Code: HazardWentBack, Message: m.reading.Describe(m.moved.Name + " at " + m.moved.Address())})
	} else {
		m.reading = generation.Reading{}
	}
	if !leaveFormer && !m.moved.HasURLOf(m.former) {
		m.checkFormer(ctx, c, server)
	}
	if m.fences {
		hazards = append(hazards, verdict.Hazard{Code: HazardOldPrimary, Message: fmt.Sprintf("%s still takes writes at %s, which is another database. "+
			"What is written there until the links have switched stays there. The links' sessions there are then ended, and shut out.", m.former, m.former.Address())})
	}
	return m, hazards, nil
}

func (r Request) read(nodes cluster.Nodes) (m move, err error) {
	if m.former, err = nodes.Named(r.Name); err != nil {
		return m, err
	}
	if m.former.ID == topology.CoordinatorID {
		return m, verdict.Problemf("is_coordinator", "The coordinator's URL is the --coordinator of each console and gateway. Start them with the new one.").Err()
	}
	if len(r.URL) > MaxURLBytes {
		return m, verdict.Problemf("bad_url", "A URL has at most %d bytes.", MaxURLBytes).At("url").Err()
	}
	m.moved, err = m.former.At(r.URL, "")
	if err != nil {
		return m, verdict.Problemf("bad_url", "Cannot use it: %s.", err).At("url").Err()
	}
	if r.LinkAddress != nil {
		m.moved, err = m.moved.At("", *r.LinkAddress)
	} else if m.moved.Address() == m.former.Address() {
		m.moved, err = m.moved.At("", m.former.LinkAddress())
	}
	return m, cmp.Or(err, verdict.Refuse(CheckOptions(m.moved)...))
}

// checkNext refuses a database that is not the worker, or that the console could not work on.
func (m *move) checkNext(ctx context.Context, c *cluster.Cluster) (server queries.IdentifyServerRow, err error) {
	err = on(ctx, m.moved, func(conn *cluster.Conn) error {
		if server, err = conn.Q.IdentifyServer(ctx); err != nil {
			return err
		}
		identity, found, err := cluster.ReadIdentity(ctx, conn)
		switch {
		case pgerr.HasCode(err, pgerrcode.InsufficientPrivilege):
			return verdict.Problemf("other_role", "Role %s cannot read Shardhelm's schema there. Give the role that owns it.", m.moved.Role()).At("url").Err()
		case err != nil:
			return err
		case !found || identity != (cluster.Identity{Cluster: c.ID, Node: m.moved.ID}):
			return verdict.Problemf("other_database", "The database at %s is not %s, nor a copy of it.", m.moved.Address(), m.moved).At("url").Err()
		case server.Standby:
			return verdict.Problemf("standby", "The server is a standby. Promote it first, or list it behind the primary in the URL.").At("url").Err()
		}
		return nil
	})
	if err == nil {
		// It may have been away during an upgrade.
		err = m.moved.Wrap(m.moved.Migrate(ctx))
	}
	if err == nil {
		m.reading, err = generation.Read(ctx, c, m.moved)
	}
	return server, err
}

// checkFormer finds out whether the former address leads to another primary. One that is ahead of the coordinator belongs to the
// cluster of which this is a restored copy, and is left alone.
func (m *move) checkFormer(ctx context.Context, c *cluster.Cluster, next queries.IdentifyServerRow) {
	ctx, cancel := context.WithTimeout(ctx, nodeLimit)
	defer cancel()
	server, err := cluster.Query(ctx, c, m.former, func(q *queries.Queries) (queries.IdentifyServerRow, error) { return q.IdentifyServer(ctx) })
	m.sameServer = server.StartedAt.Equal(next.StartedAt)
	if err != nil || server.Standby || m.sameServer && server.Database == next.Database {
		return
	}
	reading, err := generation.Read(ctx, c, m.former)
	m.fences = err == nil && reading.CoordinatorLost() == 0
}
