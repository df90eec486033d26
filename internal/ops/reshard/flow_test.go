package reshard

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
)

func TestFlowOf(t *testing.T) {
	for _, c := range []struct {
		from, to      int
		sameHash      bool
		modulus, ends int
	}{{4, 14, true, 2, 14}, {8, 32, true, 8, 32}, {14, 3, true, 1, 3}, {4, 8, false, 1, 8}, {4, 64, true, 1, 2}} {
		workers := []topology.NodeID{1, 2}
		if flow := flowOf(nil, topology.RoundRobin(c.from, workers), topology.RoundRobin(c.to, workers), c.sameHash); flow.Modulus != c.modulus || len(flow.To) != c.ends {
			t.Errorf("%+v: the modulus is %d, and %d ends are drawn", c, flow.Modulus, len(flow.To))
		}
	}
}
