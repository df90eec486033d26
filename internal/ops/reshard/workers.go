package reshard

import (
	"context"
	"fmt"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// inspectWorkers finds what users have made on the workers: on a routing worker's routers, which it would keep from being replaced, and on the old shards.
func (p *Plan) inspectWorkers(ctx context.Context, c *cluster.Cluster, _ Request) error {
	list := func(node cluster.Node, tables []string) ([]queries.ListOutsideUsesRow, error) {
		return cluster.Query(ctx, c, node, func(q *queries.Queries) ([]queries.ListOutsideUsesRow, error) {
			return q.ListOutsideUses(ctx, queries.ListOutsideUsesParams{Tables: tables, LinkPrefix: topology.LinkRolePrefix})
		})
	}
	var routers []string
	shards := map[topology.NodeID][]string{}
	for _, m := range p.former {
		routers = append(routers, m.Name.String())
		for index, node := range p.groups[m.GroupID].Placements {
			shards[node] = append(shards[node], ddl.Shard(m.Table, index).String())
		}
	}
	for _, node := range p.inventory.Nodes.Routing() {
		uses, err := list(node, routers)
		if err != nil {
			return err
		}
		for _, use := range uses {
			if !use.IsGrant {
				p.Problems = append(p.Problems, verdict.Problemf("dependent", "On %s, %s depends on a router that must be replaced. "+
					"Drop it first, and create it again afterwards.", node, use.Description))
			}
		}
	}
	for _, node := range p.inventory.Nodes.Workers() {
		if len(shards[node.ID]) == 0 {
			continue
		}
		uses, err := list(node, shards[node.ID])
		if err != nil {
			return err
		}
		for _, use := range uses {
			p.Hazards = append(p.Hazards, verdict.Hazard{Code: "direct_clients", Message: fmt.Sprintf(
				"On %s, %s will be dropped with the old shards. Clients that go straight to the shards must read the shard map again.", node, use.Description)})
		}
	}
	return nil
}
