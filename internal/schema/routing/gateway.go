package routing

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/diff"
	"github.com/shardhelm/shardhelm/queries"
)

// AimLinks points the coordinator's links to some workers at a gateway's host:port, or if that is empty at the
// workers themselves. It leaves out a worker that has no link yet.
func AimLinks(ctx context.Context, db queries.DBTX, gateway string, workers cluster.Nodes) error {
	links, err := queries.New(db).ListLinks(ctx)
	if err != nil {
		return fmt.Errorf("list the coordinator's links: %w", err)
	}
	for _, worker := range workers {
		i := slices.IndexFunc(links, func(l queries.ListLinksRow) bool { return l.Server == topology.LinkServer(worker.ID) })
		if i < 0 {
			continue
		}
		want, err := worker.LinkOptions()
		if err == nil && gateway != "" {
			want, err = worker.LinkOptionsThrough(gateway)
		}
		if err != nil {
			return err
		}
		for _, statement := range aim(links[i], want) {
			if _, err := db.Exec(ctx, statement); err != nil {
				return fmt.Errorf("change the link to %s: %w", worker, err)
			}
		}
	}
	return nil
}

// aim returns the statements that give a link the options that say where it goes. Altering a server makes every session that uses
// it reconnect, so one that is right is left alone.
func aim(link queries.ListLinksRow, want []string) []string {
	statements := setOptions(ddl.AlterServer, link.Server, link.Options, want)
	for _, option := range diff.Match(Address(link.Options), want, optionName) {
		if option.Extra() {
			statements = append(statements, ddl.DropServerOption(link.Server, optionName(*option.Have)))
		}
	}
	return statements
}

// FollowSwitch points the coordinator's link to a worker where the gateway's switch says. The switch cannot change until tx ends.
func FollowSwitch(ctx context.Context, tx pgx.Tx, worker cluster.Node) error {
	gateway, err := queries.New(tx).GetGatewayLinkAddress(ctx)
	if err != nil {
		return fmt.Errorf("read the gateway's switch: %w", err)
	}
	return AimLinks(ctx, tx, gateway, cluster.Nodes{worker})
}

// withoutGateway returns the options that one of the coordinator's links has when it goes straight to its node.
func withoutGateway(link queries.ListLinksRow, nodes cluster.Nodes) ([]string, error) {
	if !slices.Contains(link.Options, "dbname="+link.Server) {
		return link.Options, nil
	}
	id, _ := topology.ParseLinkServer(link.Server)
	direct, err := nodes.Get(id).LinkOptions()
	return append(direct, slices.DeleteFunc(link.Options, func(option string) bool { return cluster.FollowsURL(optionName(option)) })...), err
}
