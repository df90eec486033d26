package monitor

import (
	"cmp"
	"slices"
)

// IndexBuild is an index that a job is building. Done and Total measure its present phase.
type IndexBuild struct {
	Node, Relation, Phase string
	Done, Total           int64
}

// IndexBuilds returns what a job was building at the last sample.
func (m *Monitor) IndexBuilds(job int64) (builds []IndexBuild) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, h := range m.health {
		for _, row := range h.builds {
			if jobIn(row.Application, m.cluster.JobPrefix()) == job {
				builds = append(builds, IndexBuild{Node: h.node, Relation: row.Relation, Phase: row.Phase, Done: row.Done, Total: row.Total})
			}
		}
	}
	slices.SortStableFunc(builds, func(a, b IndexBuild) int { return cmp.Compare(a.Node, b.Node) })
	return builds
}
