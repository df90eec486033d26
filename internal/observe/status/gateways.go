package status

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
)

// Gateways returns where the coordinator's links go, and what each gateway has last reported.
func (s *Reader) Gateways(ctx context.Context) (topology.Gateways, error) {
	return topology.LoadGateways(ctx, s.cluster.Queries)
}

// gatewayFindings has nothing to say of a cluster that uses no gateway.
func gatewayFindings(o Overview) []Finding {
	finding := Finding{Topic: GatewayTopic}
	switch g := o.gateways; {
	case g.On() && len(g.Running) == 0:
		finding.Level, finding.Message = Problem, "The gateway is switched on, but none is running, so the coordinator reaches no distributed table."
	case g.On():
		finding = Finding{Level: Fine, Message: "The gateway is switched on, and at least one is running."}
	case g.Clients() > 0:
		finding.Level, finding.Message = Warning, "A gateway has clients but is switched off, so they get no upserts and no atomic commits."
	default:
		return nil
	}
	return []Finding{finding}
}
