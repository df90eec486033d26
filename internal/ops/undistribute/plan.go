package undistribute

import (
	"context"
	"fmt"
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
	// Bytes is about what the coordinator must have room for.
	Bytes int64 `json:"bytes"`

	// members are defined by their templates, and routers by what the application sees.
	members, routers ddl.Family
	referenced       []sqltext.Name
	groups           map[int32]topology.Group
}

// Plan changes nothing, and waits only a moment for a locked table.
func (s *Service) Plan(ctx context.Context, request Request) (Plan, error) {
	p := Plan{CapacityReport: transfer.CapacityReport{Verdict: verdict.New()}}
	l, err := p.TakeInventory(ctx, s.cluster)
	if err != nil {
		return p, p.Absorb(err)
	}
	tables := p.choose(request.Tables, l.Tables)
	if len(p.Problems) > 0 {
		return p, nil
	}
	if err := p.inspect(ctx, s.cluster, tables, l.Tables); pgerr.HasCode(err, pgerrcode.LockNotAvailable) {
		p.Problems = append(p.Problems, verdict.Problemf(transfer.CodeLocked, "A table is locked, and cannot be read. Try again in a moment."))
		return p, nil
	} else if pgerr.Code(err) != "" && !pgerr.IsUnreachable(err) {
		p.Problems = append(p.Problems, verdict.Problemf(rehearsal.CodeRejected, "The tables cannot be examined: %s.", pgerr.Describe(err)))
		return p, nil
	} else if err != nil {
		return p, err
	}
	p.warn(l.Nodes)

	p.groups = map[int32]topology.Group{}
	shards := topology.Counts{}
	home := capacity.Need{Connections: 2, Prepared: 1}
	for _, m := range p.members.Sharded().Leaves() {
		p.groups[m.GroupID], home.Locks = l.Groups[m.GroupID], home.Locks+4*ddl.RouterRelations(m.Shards)
		p.Bytes += l.TableBytes[m.ID]
		for node, n := range l.Groups[m.GroupID].ShardsPerWorker() {
			shards[node] += n
		}
	}
	needs := map[topology.NodeID]capacity.Need{}
	for node, n := range shards {
		needs[node] = transfer.SourceNeed(l.Nodes.Get(node), n, request.Verify)
		home.Connections++
	}
	needs[topology.CoordinatorID] = home
	p.Measure(ctx, s.cluster, l.Nodes, needs)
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
	chosen := map[int32]bool{}
	for _, name := range names {
		switch t, found := all.Find(name); {
		case !found:
			refuse("not_distributed", "%s is neither distributed nor a reference table.", name)
		case !t.Active():
			refuse("job_in_progress", "Another job is working on %s. Wait for it or cancel it.", name)
		case t.ParentID != 0:
			refuse("partition", "%s is a partition. Name its partitioned table.", name)
		default:
			chosen[t.ID] = true
		}
	}
	for _, m := range ddl.FamilyOf(all) {
		chosen[m.ID] = chosen[m.ID] || chosen[m.ParentID]
	}
	return all.Where(func(t topology.Table) bool { return chosen[t.ID] })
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
	survey, err := cutover.ReadLiveTables(ctx, conn, p.members)
	if err != nil {
		return err
	}
	p.routers = survey.Live
	if err := survey.CheckDependents(); err != nil {
		p.Problems = append(p.Problems, verdict.Problemf("dependent", "The %s. Drop it first, and create it again afterwards.", err))
	}
	keys, err := conn.Q.ListTemplateKeys(ctx)
	for _, key := range keys {
		from, to := all.Get(key.TableID), all.Get(key.ReferencedID)
		_, fromLeaves := p.members.Find(from.ID)
		_, toLeaves := p.members.Find(to.ID)
		if fromLeaves != toLeaves && (toLeaves || !to.Reference()) {
			p.Problems = append(p.Problems, verdict.Problemf("foreign_key",
				"Foreign key %s ties %s to %s, so one cannot be local while the other is not. Undistribute both, or drop it.", sqltext.Ident(key.Name), from.Name, to.Name,
			).WithFix("ALTER TABLE "+from.Name.String()+" DROP CONSTRAINT "+sqltext.Ident(key.Name)+";"))
		}
	}
	if p.Problems = append(p.Problems, mover.CheckSources(p.members.Sharded())...); err != nil || len(p.Problems) > 0 {
		return err
	}
	if err := conn.Run(ctx, "ROLLBACK"); err != nil {
		return err
	}
	return p.Absorb(p.rehearse(ctx, conn, survey))
}

func (p *Plan) rehearse(ctx context.Context, conn *cluster.Conn, survey *cutover.LiveTables) error {
	sharded := p.members.Sharded()
	if len(sharded) == 0 {
		return nil
	}
	var templates []uint32
	for _, m := range sharded {
		templates = append(templates, m.Def.OID)
	}
	// They only explain a failure here, so it does not matter if one could no longer be shared.
	objects, err := sharedobj.Needed(ctx, conn.Q, templates...)
	if err := new(verdict.New()).Absorb(err); err != nil {
		return err
	}
	r := rehearsal.New(sharded, objects)
	if err := r.Successors(ctx, conn, p.routers); err != nil {
		return err
	}
	return r.Views(ctx, conn, survey.Views())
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
