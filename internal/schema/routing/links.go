package routing

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/diff"
	"github.com/shardhelm/shardhelm/queries"
)

// Link gives a routing worker the coordinator's links, to all nodes and to itself, and no others.
// They sign in as the same roles, so a worker's shards need no further grants. They never go through a gateway.
func Link(ctx context.Context, c *cluster.Cluster, conn *cluster.Conn) error {
	want, err := c.Queries.ListLinks(ctx)
	if err != nil {
		return fmt.Errorf("list the coordinator's links: %w", err)
	}
	nodes, err := c.AllNodes(ctx)
	if err != nil {
		return err
	}
	for l := range want {
		link := &want[l]
		if link.Options, err = withoutGateway(*link, nodes); err != nil {
			return err
		}
		for i, option := range link.Options {
			if strings.HasPrefix(option, "application_name=") {
				link.Options[i] += topology.LinkOriginSeparator + conn.Node.Name
			}
		}
	}
	have, err := conn.Q.ListLinks(ctx)
	if err != nil {
		return fmt.Errorf("list the links of %s: %w", conn.Node, err)
	}
	return conn.Run(ctx, slices.Concat([]string{ddl.InstallWrapper}, relink(have, want), []string{ddl.CreateDrawLink()})...)
}

// relink returns the statements that turn the links that a worker has into the wanted ones.
func relink(have, want []queries.ListLinksRow) []string {
	var statements []string
	for _, link := range diff.Match(have, want, func(l queries.ListLinksRow) string { return l.Server }) {
		switch have, want := link.Have, link.Want; {
		case link.Extra():
			statements = append(statements, ddl.DropLink(have.Server))
		case link.Missing():
			statements = append(statements, ddl.CreateLink(want.Server, want.Options, want.Credentials)...)
		default:
			statements = slices.Concat(statements, setOptions(ddl.AlterServer, want.Server, have.Options, want.Options),
				setOptions(ddl.AlterUserMapping, want.Server, have.Credentials, want.Credentials))
		}
	}
	return statements
}

// setOptions adds or changes the wanted "name=value" options, and leaves any others.
func setOptions(alter func(server, verb string, options ...string) string, server string, have, want []string) []string {
	var statements []string
	for _, option := range diff.Match(have, want, optionName) {
		if option.Missing() {
			statements = append(statements, alter(server, "ADD", *option.Want))
		} else if !option.Extra() && *option.Have != *option.Want {
			statements = append(statements, alter(server, "SET", *option.Want))
		}
	}
	return statements
}

func optionName(option string) string { return strings.SplitN(option, "=", 2)[0] }

// Probe reads through each of a routing worker's links, and keeps nothing.
func Probe(ctx context.Context, conn *cluster.Conn, nodes cluster.Nodes) error {
	conn.MarkNotReusable() // The session keeps the remote connections that it opens.
	for _, node := range nodes {
		err := conn.Run(ctx, "BEGIN", ddl.CreateLinkProbe(node.ID), "SELECT FROM "+topology.LinkProbe(node.ID).String(), "ROLLBACK")
		if err != nil {
			return fmt.Errorf("%s cannot use its link to %s. Check that node's link address, and that its pg_hba.conf "+
				"asks the routing worker's address for a password. The error was on %w", conn.Node, node, err)
		}
	}
	return nil
}

// Unlink drops all links of a worker that no longer routes.
func Unlink(ctx context.Context, conn *cluster.Conn) error {
	links, err := conn.Q.ListLinks(ctx)
	if err != nil {
		return fmt.Errorf("list the links of %s: %w", conn.Node, err)
	}
	return conn.Run(ctx, relink(links, nil)...)
}

// Readdress records that a worker now answers at another URL, and points the coordinator's link there.
func Readdress(ctx context.Context, c *cluster.Cluster, node cluster.Node, url string) error {
	moved, changed := node.AtURL(url)
	if !changed {
		return nil
	}
	c.Disconnect(node)
	return c.Transact(ctx, func(tx pgx.Tx) error {
		if err := FollowSwitch(ctx, tx, moved); err != nil {
			return err
		}
		return queries.New(tx).SetWorkerURL(ctx, queries.SetWorkerURLParams{ID: int32(node.ID), URL: url})
	})
}

// ReaddressCoordinator gives the coordinator's link to itself, which routing workers copy, the coordinator's present address.
func ReaddressCoordinator(ctx context.Context, c *cluster.Cluster) error {
	options, err := c.Coordinator().LinkOptions()
	if err != nil {
		return err
	}
	server, host, port := topology.LinkServer(topology.CoordinatorID), options[0], options[1]
	return c.Transact(ctx, func(tx pgx.Tx) error {
		q := queries.New(tx)
		if err := q.LockUntilCommit(ctx, "the coordinator's link"); err != nil {
			return fmt.Errorf("lock the coordinator's link: %w", err)
		}
		links, err := q.ListLinks(ctx)
		// Altering a server makes every session that uses it reconnect, so one that is right is left alone.
		if err == nil && slices.ContainsFunc(links, func(l queries.ListLinksRow) bool {
			return l.Server == server && (!slices.Contains(l.Options, host) || !slices.Contains(l.Options, port))
		}) {
			_, err = tx.Exec(ctx, ddl.AlterServer(server, "SET", host, port))
		}
		return err
	})
}
