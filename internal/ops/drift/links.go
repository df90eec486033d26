package drift

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
	"github.com/shardhelm/shardhelm/queries"
)

const linkRole = "link"

// Links returns the findings that concern no table, but a router's link.
func (r Report) Links() []Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return f.Role != linkRole })
}

// compareLinks compares where each router's links go with the workers' URLs. The options that only tune a link are the operator's.
func (s *Service) compareLinks(ctx context.Context) ([]Finding, error) {
	nodes, err := s.cluster.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	gateway, err := s.cluster.Queries.GetGatewayLinkAddress(ctx)
	if err != nil {
		return nil, s.cluster.Coordinator().Wrap(err)
	}
	var findings []Finding
	for _, router := range append(cluster.Nodes{nodes[0]}, nodes.Routing()...) {
		links, answers := s.listLinks(ctx, router)
		for _, worker := range nodes.Workers() {
			want, err := worker.LinkOptions()
			if gateway != "" && !router.Routing {
				want, err = worker.LinkOptionsThrough(gateway)
			}
			if difference := compareLink(links, worker, want); answers && err == nil && difference.Message != "" {
				findings = append(findings, Finding{difference, Place{Node: router.Name, Role: linkRole}})
			}
		}
	}
	return findings, nil
}

// listLinks leaves it to the check of the tables to report a router that does not answer.
func (s *Service) listLinks(ctx context.Context, router cluster.Node) (links []queries.ListLinksRow, answers bool) {
	limit := workerLimit
	if s.silent(router.ID) {
		limit = silentLimit
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	links, err := cluster.Query(ctx, s.cluster, router, func(q *queries.Queries) ([]queries.ListLinksRow, error) { return q.ListLinks(ctx) })
	return links, err == nil
}

func compareLink(links []queries.ListLinksRow, worker cluster.Node, options []string) Difference {
	want := strings.Join(routing.Address(options), " ")
	i := slices.IndexFunc(links, func(l queries.ListLinksRow) bool { return l.Server == topology.LinkServer(worker.ID) })
	if i < 0 {
		return Difference{Message: fmt.Sprintf("The link to %s, or its user mapping, is missing.", worker), Want: want}
	}
	if have := strings.Join(routing.Address(links[i].Options), " "); have != want {
		return Difference{Message: fmt.Sprintf("The link to %s has other options than its URL gives.", worker), Want: want, Have: have}
	}
	return Difference{}
}
