package undistribute

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/capacity"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/rehearsal"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/internal/transfer/shardset"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// Plan is the plan of an undistribution.
type Plan struct {
	transfer.CapacityReport
	// Bytes estimates the disk space that the coordinator needs.
	Bytes int64 `json:"bytes"`
	// Family holds the request's tables and all that foreign keys tie to them, if those are more.
	Family []sqltext.Name `json:"family,omitempty"`

	// members are defined by their templates, and routers by what the application sees.
	members, routers ddl.Family
	referenced       []sqltext.Name
	groups           map[int32]topology.Group
}

// Plan checks a request. It changes nothing, and waits only a second for a locked table.
func (s *Service) Plan(ctx context.Context, request Request) (Plan, error) {
	p := Plan{CapacityReport: transfer.CapacityReport{Verdict: verdict.New()}}
	inventory, err := p.TakeInventory(ctx, s.cluster)
	if err != nil {
		err = p.Absorb(err)
		return p, err
	}
	tables := p.choose(request.Tables, inventory.Tables)
	if len(p.Problems) > 0 {
		return p, nil
	}
	if err := p.inspect(ctx, s.cluster, tables, inventory.Tables); pgerr.HasCode(err, pgerrcode.LockNotAvailable) {
		p.Problems = append(p.Problems, verdict.Problemf(transfer.CodeLocked, "A table is locked, and cannot be read. Try again in a moment."))
		return p, nil
	} else if pgerr.Code(err) != "" && !pgerr.IsUnreachable(err) {
		p.Problems = append(p.Problems, verdict.Problemf(rehearsal.CodeRejected, "The tables cannot be examined: %s.", pgerr.Describe(err)))
		return p, nil
	} else if err != nil {
		return p, fmt.Errorf("examine the tables: %w", err)
	}
	p.warn(inventory.Nodes)
	p.Effects.AddHazards(p.Hazards...)
	for _, m := range p.members {
		p.Effects.Addf("%s becomes an ordinary table, and what the workers hold of it is dropped.", m.Name)
	}

	p.groups = map[int32]topology.Group{}
	shards := topology.Counts{}
	coordinator := capacity.Need{Connections: 2, Prepared: 1}
	for _, m := range p.members.Sharded().Leaves() {
		p.groups[m.GroupID], coordinator.Locks = inventory.Groups[m.GroupID], coordinator.Locks+4*ddl.RouterRelations(m.Shards)
		p.Bytes += inventory.TableBytes[m.ID]
		for node, n := range inventory.Groups[m.GroupID].ShardsPerWorker() {
			shards[node] += n
		}
	}
	needs := map[topology.NodeID]capacity.Need{}
	for node, n := range shards {
		needs[node] = transfer.SourceNeed(inventory.Nodes.Get(node), n, request.Verify)
		coordinator.Connections++
	}
	needs[topology.CoordinatorID] = coordinator
	p.Measure(ctx, s.cluster, inventory.Nodes, needs)
	return p, nil
}

// choose returns the named tables with all their partitions.
func (p *Plan) choose(names []sqltext.Name, all topology.Tables) topology.Tables {
	refuse := func(code, format string, name sqltext.Name) {
		p.Problems = append(p.Problems, verdict.Problemf(code, format, name).At("table"))
	}
	if len(names) == 0 {
		p.Problems = append(p.Problems, verdict.Problemf("bad_field", "Name at least one table.").At("table"))
	}
	var chosen []sqltext.Name
	family := ddl.FamilyOf(all)
	for _, name := range names {
		switch t, found := all.Find(name); {
		case !found:
			refuse("not_distributed", "%s is neither distributed nor a reference table.", name)
		case !t.Active():
			refuse("job_in_progress", "Another job is working on %s. Wait for it or cancel it.", name)
		case t.ParentID != 0:
			refuse("partition", "%s is a partition. Name its partitioned table.", name)
		default:
			chosen = append(chosen, family.Subtree(t.Name).Names()...)
		}
	}
	return all.Where(func(t topology.Table) bool { return slices.Contains(chosen, t.Name) })
}

// inspect refuses the foreign keys and dependents that could not follow the tables.
func (p *Plan) inspect(ctx context.Context, c *cluster.Cluster, tables, all topology.Tables) error {
	conn, err := c.Coordinator().Connect(ctx, cluster.Session{})
	if err != nil {
		return err
	}
	defer conn.Release(ctx)
	if err := conn.Run(ctx, "BEGIN", sqltext.SetLockTimeout(time.Second)); err != nil {
		return err
	}
	if p.members, err = shardset.ReadTemplates(ctx, conn.Q, tables); err != nil {
		return err
	}
	p.referenced = p.members.Referenced(all)
	current, err := cutover.ReadLiveTables(ctx, conn, p.members)
	if err != nil {
		return err
	}
	p.routers = current.Live
	if err := current.CheckDependents(); err != nil {
		p.Problems = append(p.Problems, verdict.Problemf("dependent", "The %s. Drop it first, and create it again afterwards.", err))
	}
	keys, err := conn.Q.ListTemplateKeys(ctx)
	if family := familyOf(tables, all, keys); len(family) > len(p.members.Roots()) {
		p.Family = family
	}
	for _, key := range keys {
		from, to := all.Get(key.TableID), all.Get(key.ReferencedID)
		_, fromChosen := p.members.Find(from.ID)
		_, toChosen := p.members.Find(to.ID)
		if fromChosen != toChosen && (toChosen || !to.Reference()) {
			p.Problems = append(p.Problems, verdict.Problemf("foreign_key",
				"Foreign key %s ties %s to %s, so one cannot be local while the other is not. Undistribute both, or drop it.", sqltext.Ident(key.Name), from.Name, to.Name,
			).WithFix(ddl.Table.Alter(from.Name, ddl.DropConstraint(key.Name))+";"))
		}
	}
	if p.Problems = append(p.Problems, mover.CheckSources(p.members.Sharded())...); err != nil || len(p.Problems) > 0 {
		return err
	}
	if err := conn.Run(ctx, "ROLLBACK"); err != nil {
		return err
	}
	return p.Absorb(p.rehearse(ctx, conn, current))
}

func (p *Plan) rehearse(ctx context.Context, conn *cluster.Conn, current *cutover.LiveTables) error {
	sharded := p.members.Sharded()
	if len(sharded) == 0 {
		return nil
	}
	var templates []uint32
	for _, m := range sharded {
		templates = append(templates, m.Def.OID)
	}
	// The shared objects only help to explain a failure here, so it does not matter if one of them could no longer be shared.
	objects, err := sharedobj.Needed(ctx, conn.Q, templates...)
	if err := new(verdict.New()).Absorb(err); err != nil {
		return err
	}
	r := rehearsal.New(sharded, objects)
	if err := r.Successors(ctx, conn, p.routers); err != nil {
		return err
	}
	return r.Views(ctx, conn, current.Views())
}

func (p *Plan) warn(nodes cluster.Nodes) {
	for _, m := range p.members.Roots() {
		if m.HasOld() {
			p.Hazards = append(p.Hazards, verdict.Hazard{Code: "drops_old_table", Message: fmt.Sprintf("%s, kept from before %s was distributed, is dropped.", m.Old, m.Name)})
		}
	}
	for _, node := range nodes.Routing() {
		p.Hazards = append(p.Hazards, verdict.Hazard{Code: "routing", Message: fmt.Sprintf("Clients of routing worker %s can no longer use the tables.", node)})
	}
}
