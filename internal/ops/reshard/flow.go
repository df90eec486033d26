package reshard

import (
	"fmt"
	"maps"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

// mostDrawnShards is how many shards on one side are still drawn one by one.
const mostDrawnShards = 32

func (j *job) flow() *jobs.Flow {
	var from []topology.NodeID
	for _, id := range slices.Sorted(maps.Keys(j.saved.Groups)) {
		from = append(from, j.saved.Groups[id].Placements...)
	}
	sameHash := len(j.saved.Groups) == 1
	for _, t := range j.saved.Tables {
		sameHash = sameHash && t.Key == t.NextKey
	}
	return flowOf(j.run.Nodes, from, j.saved.Target.Placements, sameHash)
}

// flowOf knows that a hash has the same remainder, by any common divisor of two shard counts, as both its shards' indexes do.
func flowOf(nodes cluster.Nodes, from, to []topology.NodeID, sameHash bool) *jobs.Flow {
	flow := &jobs.Flow{Modulus: 1}
	ends := shardEnds
	if max(len(from), len(to)) > mostDrawnShards {
		ends = workerEnds
	} else if sameHash {
		for flow.Modulus = min(len(from), len(to)); len(from)%flow.Modulus+len(to)%flow.Modulus > 0; {
			flow.Modulus--
		}
	}
	flow.From, flow.To = ends(nodes, from), ends(nodes, to)
	return flow
}

func shardEnds(nodes cluster.Nodes, placements []topology.NodeID) (ends []jobs.FlowEnd) {
	for index, id := range placements {
		ends = append(ends, jobs.FlowEnd{Label: fmt.Sprintf("shard %d", index), Node: nodes.Get(id).Name})
	}
	return ends
}

func workerEnds(nodes cluster.Nodes, placements []topology.NodeID) (ends []jobs.FlowEnd) {
	counts := topology.Group{Placements: placements}.ShardsPerWorker()
	for _, id := range slices.Sorted(maps.Keys(counts)) {
		ends = append(ends, jobs.FlowEnd{Label: fmt.Sprintf("shards: %d", counts[id]), Node: nodes.Get(id).Name})
	}
	return ends
}
