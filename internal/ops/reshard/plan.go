package reshard

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/rehearsal"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/internal/transfer/shardset"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// Plan is the plan of a reshard.
type Plan struct {
	transfer.CapacityReport
	// Fixes joins the problems' fixes into one schema change.
	Fixes  string      `json:"fixes"`
	Shards int         `json:"shards"`
	Tables []TablePlan `json:"tables"`
	// Bytes is the size of all the tables' shards.
	Bytes   int64        `json:"bytes"`
	Workers []WorkerPlan `json:"workers"`
	// Skew is nil if no rows could be sampled.
	Skew *Skew `json:"skew,omitempty"`

	inventory transfer.Inventory
	// former and next are the tables as they are and as they will be, defined by their templates, and routers as the application sees them.
	former, next, routers ddl.Family
	groups                map[int32]topology.Group
	// target has no ID if the job creates it.
	target     topology.Group
	referenced []sqltext.Name
}

// TablePlan is one table, without its partitions.
type TablePlan struct {
	Name         string `json:"name"`
	FormerKey    string `json:"former_key"`
	Key          string `json:"key"`
	FormerShards int    `json:"former_shards"`
}

func (p Plan) rekeys() bool {
	return slices.ContainsFunc(p.Tables, func(t TablePlan) bool { return t.Key != t.FormerKey })
}

// Plan checks a request, and samples its rows to estimate the new shards' sizes. It changes nothing.
func (s *Service) Plan(ctx context.Context, request Request) (Plan, error) {
	p, err := s.check(ctx, request)
	if err == nil && len(p.Workers) > 0 {
		p.Skew = p.estimateSkew(ctx, s.cluster)
		p.sizeWorkers()
	}
	return p, err
}

func (s *Service) check(ctx context.Context, request Request) (Plan, error) {
	p := Plan{CapacityReport: transfer.CapacityReport{Verdict: verdict.New()}, Tables: []TablePlan{}, Workers: []WorkerPlan{}}
	var err error
	p.inventory, err = p.TakeInventory(ctx, s.cluster)
	for _, step := range []func(context.Context, *cluster.Cluster, Request) error{
		p.chooseTables, p.inspect, p.checkKeys, p.chooseGroup, p.checkNodes, p.inspectWorkers, p.rehearse,
	} {
		if err == nil && len(p.Problems) == 0 {
			err = step(ctx, s.cluster, request)
		}
	}
	switch {
	case pgerr.HasCode(err, pgerrcode.LockNotAvailable):
		err = verdict.Problemf(transfer.CodeLocked, "A table is locked, and cannot be read. Try again in a moment.").Err()
	case pgerr.Code(err) != "" && !pgerr.IsUnreachable(err):
		err = verdict.Problemf(rehearsal.CodeRejected, "The tables cannot be examined: %s.", pgerr.Describe(err)).Err()
	}
	p.Effects.AddHazards(p.Hazards...)
	for _, m := range p.next {
		p.Effects.Addf("The rows of %s move to %d new shards, by %s, and its old shards are dropped.", m.Name, p.Shards, sqltext.Ident(m.Key))
	}
	err = p.Absorb(err)
	return p, err
}

// inspect reads the tables, and refuses the foreign keys and dependents that could not follow them.
func (p *Plan) inspect(ctx context.Context, c *cluster.Cluster, _ Request) error {
	conn, err := c.Coordinator().Connect(ctx, cluster.Session{})
	if err != nil {
		return err
	}
	defer conn.Release(ctx)
	if err := conn.Run(ctx, "BEGIN", sqltext.SetLockTimeout(time.Second)); err != nil {
		return err
	}
	if p.former, err = shardset.ReadTemplates(ctx, conn.Q, p.former.Tables()); err != nil {
		return err
	}
	for i, m := range p.former {
		p.next[i].Def = m.Def
	}
	p.referenced = p.former.Referenced(p.inventory.Tables)
	current, err := cutover.ReadLiveTables(ctx, conn, p.former)
	if err != nil {
		return err
	}
	p.routers = current.Live
	if err := current.CheckDependents(); err != nil {
		p.Problems = append(p.Problems, verdict.Problemf("dependent", "The %s. Drop it first, and create it again afterwards.", err))
	}
	keys, err := conn.Q.ListTemplateKeys(ctx)
	for _, key := range keys {
		from, to := p.inventory.Tables.Get(key.TableID), p.inventory.Tables.Get(key.ReferencedID)
		_, fromChosen := p.former.Find(from.ID)
		if _, toChosen := p.former.Find(to.ID); fromChosen != toChosen && !to.Reference() {
			p.Problems = append(p.Problems, verdict.Problemf("foreign_key", "Foreign key %s ties %s to %s, so they must stay in one colocation group. "+
				"Reshard both, by keys that it matches, or drop it.", sqltext.Ident(key.Name), from.Name, to.Name,
			).WithFix(ddl.Table.Alter(from.Name, ddl.DropConstraint(key.Name))+";"))
		}
	}
	return err
}

// nextRouters defines the new routers by the templates and the present routers.
func nextRouters(next, routers ddl.Family) ddl.Family {
	next = slices.Clone(next)
	for i, m := range next {
		router, _ := routers.Find(m.ID)
		next[i].Def = ddl.NextRouter(m.Def, router.Def)
	}
	return next
}

// checkKeys applies the readiness rules to the new keys, and learns their type.
func (p *Plan) checkKeys(ctx context.Context, c *cluster.Cluster, _ Request) error {
	if !p.rekeys() {
		return nil
	}
	report, err := readiness.CheckKeys(ctx, c, nextRouters(p.next, p.routers))
	p.Problems, p.Hazards, p.Fixes = append(p.Problems, report.Problems...), append(p.Hazards, report.Hazards...), report.Fixes
	for i, m := range p.next {
		checked, _ := report.Tables.Tables().Find(m.Name)
		p.next[i].KeyType = checked.KeyType
	}
	for _, t := range p.Tables {
		if t.Key != t.FormerKey {
			p.Hazards = append(p.Hazards, verdict.Hazard{Code: "key_change", Message: fmt.Sprintf("A statement on %s that names only %s will ask every shard. "+
				"An UPDATE or a trigger that takes a row's %s to another shard will fail. Clients that go straight to the shards must hash %[3]s.",
				t.Name, sqltext.Ident(t.FormerKey), sqltext.Ident(t.Key))})
		}
	}
	return err
}

// rehearse makes the new routers and one shard of each table, and rolls that back.
func (p *Plan) rehearse(ctx context.Context, c *cluster.Cluster, _ Request) error {
	for _, m := range p.next.Leaves() {
		p.Problems = append(p.Problems, mover.CheckVirtualColumns(p.next.RootOf(m).Name, m.Name, m.Def, p.Shards > 1)...)
	}
	if len(p.Problems) > 0 {
		return nil
	}
	targets := slices.DeleteFunc(slices.Clone(p.inventory.Nodes), func(n cluster.Node) bool { return !slices.Contains(p.target.Placements, n.ID) })
	if err := transfer.CheckTargets(ctx, c, p.next, targets); err != nil {
		return err
	}
	conn, err := c.Coordinator().Connect(ctx, cluster.Session{})
	if err != nil {
		return err
	}
	defer conn.Release(ctx)
	return rehearsal.New(nextRouters(p.next, p.routers), nil).Routers(ctx, conn, targets[0].ID)
}
