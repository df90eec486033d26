package routing

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/queries"
)

// Link gives a routing worker the coordinator's links, to all nodes and to itself, and no others.
// They sign in as the same roles, so a worker's shards need no further grants.
func Link(ctx context.Context, c *cluster.Cluster, conn *cluster.Conn) error {
	want, err := c.Queries.ListLinks(ctx)
	if err != nil {
		return err
	}
	have, err := conn.Q.ListLinks(ctx)
	if err != nil {
		return err
	}
	statements := []string{"CREATE EXTENSION IF NOT EXISTS postgres_fdw SCHEMA shardhelm"}
	for _, link := range have {
		if !slices.ContainsFunc(want, sameServer(link)) {
			statements = append(statements, "DROP SERVER "+link.Server+" CASCADE")
		}
	}
	for _, link := range want {
		options := slices.Clone(link.Options)
		for i, option := range options {
			if strings.HasPrefix(option, "application_name=") {
				options[i] = option + topology.LinkOriginSeparator + conn.Node.Name
			}
		}
		i := slices.IndexFunc(have, sameServer(link))
		if i < 0 {
			statements = append(statements,
				"CREATE SERVER "+link.Server+" FOREIGN DATA WRAPPER postgres_fdw "+cluster.ServerOptions("", options),
				"CREATE USER MAPPING FOR PUBLIC SERVER "+link.Server+" "+cluster.ServerOptions("", link.Credentials))
			continue
		}
		statements = slices.Concat(statements,
			reoption("ALTER SERVER "+link.Server, have[i].Options, options),
			reoption("ALTER USER MAPPING FOR PUBLIC SERVER "+link.Server, have[i].Credentials, link.Credentials))
	}
	statements = append(statements, "CREATE FOREIGN TABLE IF NOT EXISTS shardhelm.draw_link (name text, value bigint) SERVER "+
		topology.LinkServer(topology.CoordinatorID)+" OPTIONS (table_name 'draws')")
	return conn.Run(ctx, statements...)
}

func sameServer(link queries.ListLinksRow) func(queries.ListLinksRow) bool {
	return func(other queries.ListLinksRow) bool { return other.Server == link.Server }
}

func reoption(alter string, have, want []string) []string {
	var statements []string
	for _, option := range want {
		name, _, _ := strings.Cut(option, "=")
		verb := "ADD"
		if slices.ContainsFunc(have, func(o string) bool { return strings.HasPrefix(o, name+"=") }) {
			verb = "SET"
		}
		if !slices.Contains(have, option) {
			statements = append(statements, alter+" "+cluster.ServerOptions(verb, []string{option}))
		}
	}
	return statements
}

// Probe reads through each of a routing worker's links, and keeps nothing.
func Probe(ctx context.Context, conn *cluster.Conn, nodes cluster.Nodes) error {
	conn.MarkNotReusable() // by the links that it opens
	for _, node := range nodes {
		probe := topology.LinkProbe(node.ID).String()
		err := conn.Run(ctx, "BEGIN",
			"CREATE FOREIGN TABLE "+probe+" (node_id integer) SERVER "+topology.LinkServer(node.ID)+" OPTIONS (table_name 'identity')",
			"SELECT FROM "+probe, "ROLLBACK")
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
		return err
	}
	statements := make([]string, len(links))
	for i, link := range links {
		statements[i] = "DROP SERVER " + link.Server + " CASCADE"
	}
	return conn.Run(ctx, statements...)
}
