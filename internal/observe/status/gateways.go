package status

import (
	"context"
	"fmt"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
)

// Gateways returns where the coordinator's links go, and what each gateway has last reported.
func (s *Reader) Gateways(ctx context.Context) (topology.Gateways, error) {
	return topology.LoadGateways(ctx, s.cluster.Queries)
}

// mostStatements bounds the statements that are shown.
const mostStatements = 300

// Statements is what the running gateways have spent their time on since they started.
type Statements struct {
	Statements []topology.Statement `json:"statements"`
	Gateways   topology.Gateways    `json:"-"`
}

// Statements returns the costliest statements of all gateways.
func (s *Reader) Statements(ctx context.Context) (all Statements, err error) {
	if all.Gateways, err = s.Gateways(ctx); err == nil {
		all.Statements, err = topology.LoadStatements(ctx, s.cluster.Queries, mostStatements)
	}
	return all, err
}

// DirectShare says how many of the gateways' statements go direct. It is empty if there have been none.
func DirectShare(g topology.Gateways) string {
	share, known := g.DirectShare()
	if !known {
		return ""
	}
	// It is rounded down, so that 100% means all.
	return fmt.Sprintf("%d%% of the gateways' statements have gone straight to a shard.", int(100*share))
}

func directFindings(o Overview) []Finding {
	if share := DirectShare(o.gateways); share != "" {
		return []Finding{{Level: Fine, Message: share, Topic: StatementsTopic}}
	}
	return nil
}

// gatewayFindings has nothing to say of a cluster that uses no gateway.
func gatewayFindings(o Overview) []Finding {
	finding := Finding{Topic: GatewayTopic}
	switch g := o.gateways; {
	case g.On() && len(g.Running) == 0:
		finding.Level, finding.Code, finding.Message = Problem, "no_gateway", "The gateway is switched on, but none is running, so the coordinator reaches no distributed table."
	case g.On():
		finding = Finding{Level: Fine, Message: "The gateway is switched on, and at least one is running."}
	case g.Clients() > 0:
		finding.Level, finding.Code, finding.Message = Warning, "gateway_off", "A gateway has clients but is switched off, so they get no upserts and no atomic commits."
	default:
		return nil
	}
	return []Finding{finding}
}
