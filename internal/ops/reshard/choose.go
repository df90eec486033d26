package reshard

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// chooseTables finds the tables of a request, with their partitions and their new keys.
func (p *Plan) chooseTables(_ context.Context, _ *cluster.Cluster, r Request) error {
	all, members := p.inventory.Tables, r.Members
	if r.wholeGroup() {
		named, err := findSharded(all, r.Table)
		if err != nil {
			return err
		}
		for _, t := range all.Where(func(t topology.Table) bool { return t.GroupID == named.GroupID && t.ParentID == 0 }) {
			members = append(members, readiness.Member{Name: t.Name, Key: t.Key})
		}
	}
	keys, family := map[int32]string{}, ddl.FamilyOf(all)
	for _, m := range members {
		t, err := findSharded(all, m.Name)
		switch {
		case err != nil:
			return err
		case t.ParentID != 0:
			return verdict.Problemf("partition", "%s is a partition. Name its partitioned table.", t.Name).At("table").Err()
		case keys[t.ID] != "":
			return verdict.Problemf("duplicate_table", "%s is named twice.", t.Name).At("table").Err()
		}
		for _, part := range family.Subtree(t.Name) {
			keys[part.ID] = cmp.Or(m.Key, t.Key)
		}
		p.Tables = append(p.Tables, TablePlan{Name: t.Name.String(), FormerKey: t.Key, Key: keys[t.ID], FormerShards: t.Shards})
	}
	p.former, p.groups = family.Where(func(m ddl.Member) bool { return keys[m.ID] != "" }), map[int32]topology.Group{}
	p.next = slices.Clone(p.former)
	for i, m := range p.former {
		p.next[i].Key, p.groups[m.GroupID], p.Bytes = keys[m.ID], p.inventory.Groups[m.GroupID], p.Bytes+p.inventory.TableBytes[m.ID]
	}
	return nil
}

func findSharded(all topology.Tables, name sqltext.Name) (topology.Table, error) {
	t, found := all.Find(name)
	switch {
	case !found || t.Reference():
		return t, verdict.Problemf("not_distributed", "%s is not a distributed table.", name).At("table").Err()
	case !t.Active():
		return t, verdict.Problemf("job_in_progress", "Another job is working on %s. Wait for it or cancel it.", name).At("table").Err()
	}
	return t, nil
}

// chooseGroup finds the colocation group that the tables join, or lays out a new one.
func (p *Plan) chooseGroup(ctx context.Context, c *cluster.Cluster, r Request) error {
	first := p.next[0]
	if i := slices.IndexFunc(p.next, func(m ddl.Member) bool { return m.KeyType != first.KeyType }); i >= 0 {
		return verdict.Problemf("key_type_mismatch", "The key of %s is %s and that of %s is %s. The tables of one job need one key type.",
			first.Name, first.KeyType, p.next[i].Name, p.next[i].KeyType).At("key").Err()
	}
	p.Shards = cmp.Or(r.Shards, first.Shards)
	id, err := p.groupToJoin(ctx, c, r)
	if err != nil {
		return err
	}
	if p.target = p.inventory.Groups[id]; p.target.ID != 0 {
		p.Shards, err = len(p.target.Placements), p.checkJoin(r)
	} else {
		err = p.layOut()
	}
	for i := range p.next {
		p.next[i].Shards = p.Shards
	}
	if err == nil {
		p.warnOfParting()
	}
	return err
}

func (p *Plan) groupToJoin(ctx context.Context, c *cluster.Cluster, r Request) (int32, error) {
	switch r.ColocateWith {
	case "", readiness.ColocateNone:
		return 0, nil
	case readiness.ColocateDefault:
		id, _, err := topology.FindDefaultGroup(ctx, c.Queries, p.next[0].KeyType, p.Shards)
		// Their own group cannot hold the new shards beside the old.
		if _, own := p.groups[id]; own {
			return 0, err
		}
		return id, err
	}
	name, err := sqltext.ParseName(r.ColocateWith)
	other, found := p.inventory.Tables.Find(name)
	if err != nil || !found || other.Reference() {
		return 0, verdict.Problemf("colocation", "Colocate with default, none or a distributed table, which %s is not.", r.ColocateWith).At("colocate_with").Err()
	}
	return other.GroupID, nil
}

func (p *Plan) checkJoin(r Request) error {
	var problem verdict.Problem
	_, own := p.groups[p.target.ID]
	draining := slices.IndexFunc(p.target.Placements, func(id topology.NodeID) bool { return p.inventory.Nodes.Get(id).Draining })
	switch {
	case own:
		problem = verdict.Problemf("colocation", "One of the tables is in that group now, and its new shards cannot stand beside its old ones. "+
			"Reshard it into a group of its own first.")
	case p.target.KeyType != p.next[0].KeyType:
		problem = verdict.Problemf("colocation", "That group's key is %s, and that of %s is %s. Colocated tables need one key type.",
			p.target.KeyType, p.next[0].Name, p.next[0].KeyType)
	case r.Shards != 0 && r.Shards != p.Shards:
		problem = verdict.Problemf("colocation", "That group has %d shards, not %d. Colocated tables need the same number.", p.Shards, r.Shards)
	case draining >= 0:
		problem = verdict.Problemf("draining", "That group has shards on %s, which is draining and gets no new ones.", p.inventory.Nodes.Get(p.target.Placements[draining]))
	default:
		return nil
	}
	return problem.At("colocate_with").Err()
}

func (p *Plan) layOut() error {
	workers := p.inventory.Nodes.Receiving()
	switch {
	case !p.rekeys() && len(p.groups) == 1 && len(p.staying()) == 0 && p.Shards == p.former[0].Shards:
		return verdict.Problemf("no_change", "%s has %d shards already. To spread them over other workers, rebalance.", p.Tables[0].Name, p.Shards).At("shards").Err()
	case len(workers) == 0:
		return verdict.Problemf("draining", "Every worker is draining. Lift that on a worker's page, or add another.").Err()
	}
	p.target = topology.Group{KeyType: p.next[0].KeyType, Placements: topology.RoundRobin(p.Shards, workers.IDs())}
	return nil
}

// staying returns the tables that stay behind in the groups.
func (p *Plan) staying() (staying []sqltext.Name) {
	for _, t := range p.inventory.Tables {
		_, concerned := p.groups[t.GroupID]
		if _, leaves := p.former.Find(t.ID); concerned && !leaves && t.ParentID == 0 {
			staying = append(staying, t.Name)
		}
	}
	return staying
}

func (p *Plan) warnOfParting() {
	if staying := p.staying(); len(staying) > 0 {
		p.Hazards = append(p.Hazards, verdict.Hazard{Code: "colocation", Message: fmt.Sprintf(
			"The tables will no longer be colocated with %s. A join with those then runs on the coordinator.", transfer.ListNames(staying))})
	}
}
