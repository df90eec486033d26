package readiness

import (
	"cmp"
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// chooseGroup finds the colocation group that the members join, or lays out a new one.
func (s *survey) chooseGroup(ctx context.Context) (err error) {
	if len(s.nodes.Workers()) == 0 {
		s.refuse(verdict.Problemf("no_workers", "The cluster has no worker. Add one on the Nodes page."))
	}
	keyed := slices.DeleteFunc(s.sharded(), func(m *member) bool { return m.keyType == "" })
	if len(keyed) == 0 {
		return nil
	}
	first := keyed[0]
	for _, m := range keyed[1:] {
		if m.keyType != first.keyType {
			s.refuse(verdict.Problemf("key_type_mismatch", "The key of %s is %s and that of %s is %s. The tables of one job need one key type.",
				first.Name, first.keyType, m.Name, m.keyType).At("key"))
		}
	}
	s.report.Shards = cmp.Or(s.Shards, DefaultShards)
	var id int32
	switch s.ColocateWith {
	case ColocateNone:
	case ColocateDefault, "":
		id, _, err = topology.FindDefaultGroup(ctx, s.conn.Q, first.keyType, s.report.Shards)
	default:
		id, err = s.namedGroup(first)
	}
	if err := s.report.Absorb(err); err != nil {
		return err
	}
	if id != 0 {
		// A group is deleted with its last table, which may just have been undistributed.
		if s.report.Group, err = topology.LoadGroup(ctx, s.conn.Q, id); !pgerr.IsNoRows(err) {
			s.report.Shards = len(s.report.Group.Placements)
			return cmp.Or(err, s.checkDraining(ctx))
		}
	}
	if workers := s.nodes.Receiving(); len(workers) > 0 {
		s.report.Group = topology.Group{KeyType: first.keyType, Placements: topology.RoundRobin(s.report.Shards, workers.IDs())}
	} else if len(s.nodes.Workers()) > 0 {
		s.refuse(verdict.Problemf("draining", "Every worker is draining. Lift that on a worker's page, or add another."))
	}
	return nil
}

// checkDraining refuses a group that has shards on a draining worker, unless a job is moving them. The distribution then waits for that.
func (s *survey) checkDraining(ctx context.Context) error {
	i := slices.IndexFunc(s.report.Group.Placements, func(id topology.NodeID) bool { return s.nodes.Get(id).Draining })
	if i < 0 {
		return nil
	}
	moving, err := s.conn.Q.ListJobs(ctx, queries.ListJobsParams{Claim: transfer.PlacementsClaim(s.report.Group), Unfinished: true, MaxRows: 1})
	if err == nil && len(moving) == 0 {
		s.refuse(verdict.Problemf("draining", "The colocation group has shards on %s, which is draining and gets no new ones. "+
			"Drain it first, lift that on its page, or colocate with none.", s.nodes.Get(s.report.Group.Placements[i])).At("colocate_with"))
	}
	return err
}

// namedGroup returns the group of the table in ColocateWith, if the member fits into it.
func (s *survey) namedGroup(m *member) (int32, error) {
	name, err := sqltext.ParseName(s.ColocateWith)
	if err != nil {
		return 0, verdict.Problemf("colocation", "Colocate with default, none or a table: %s.", err).At("colocate_with").Err()
	}
	other, found := s.known.Find(name)
	if !found || other.Reference() {
		return 0, verdict.Problemf("colocation", "%s is not a sharded table, so it has no colocation group to join.", name).At("colocate_with").Err()
	}
	var problems []verdict.Problem
	if other.KeyType != m.keyType {
		problems = append(problems, verdict.Problemf("colocation", "The key of %s is %s, and that of %s is %s. Colocated tables need one key type.",
			name, other.KeyType, m.Name, m.keyType).At("colocate_with"))
	}
	if s.Shards != 0 && s.Shards != other.Shards {
		problems = append(problems, verdict.Problemf("colocation", "%s has %d shards, not %d. Colocated tables need the same number.",
			name, other.Shards, s.Shards).At("shards"))
	}
	return other.GroupID, verdict.Refuse(problems...)
}
