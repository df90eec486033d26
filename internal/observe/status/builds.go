package status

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
func (s *Reader) IndexBuilds(job int64) (builds []IndexBuild) {
	for _, h := range s.samples.AllHealth() {
		for _, row := range h.IndexBuilds {
			if jobIDIn(row.Application, s.cluster.JobPrefix()) == job {
				builds = append(builds, IndexBuild{Node: h.Node, Relation: row.Relation, Phase: row.Phase, Done: row.Done, Total: row.Total})
			}
		}
	}
	slices.SortStableFunc(builds, func(a, b IndexBuild) int { return cmp.Compare(a.Node, b.Node) })
	return builds
}
