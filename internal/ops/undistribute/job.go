package undistribute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/internal/transfer/shardset"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// undistribution is one job that makes tables ordinary again.
type undistribution struct {
	service *Service
	run     *jobs.Run
	request Request
	saved   checkpoint

	all topology.Tables
	// members are defined by their templates. There are none before the check, and none once their metadata is deleted.
	members  ddl.Family
	sources  shardset.Sources
	pipeline *transfer.Pipeline
}

type checkpoint struct {
	// Routers holds the OID of each member's router, and Fingerprints its definition, by the member's ID.
	Routers      map[int32]uint32              `json:"routers"`
	Fingerprints map[int32]catalog.Fingerprint `json:"fingerprints"`
	transfer.State
}

func (s *Service) openUndistribution(ctx context.Context, run *jobs.Run) (jobs.Work, error) {
	u := &undistribution{service: s, run: run}
	var specErr, savedErr error
	u.request, specErr = jobs.Spec[Request](run)
	u.saved, savedErr = jobs.Checkpoint[checkpoint](run)
	u.pipeline = &transfer.Pipeline{
		Options: u.request.Options, Run: run, Step: transfer.CutoverStep, Marker: transfer.Marker(run), State: &u.saved.State, Save: u.save,
		Connections: &shardset.Reservation{Run: run, Nodes: func() []topology.NodeID { return u.sources.Nodes() }},
		Prepare:     u.prepare, Cutover: u.cutover, Reroute: u.reroute,
	}
	_, recoveryErr := u.pipeline.Committed(ctx)
	if err := errors.Join(specErr, savedErr, recoveryErr); err != nil {
		return jobs.Work{}, err
	}
	return jobs.Work{
		Phases: transfer.JobPhases(u.check, u.pipeline.RunPhase, u.finish), Committed: u.pipeline.Committed, Undo: u.undo, Close: u.pipeline.Close,
	}, u.load(ctx)
}

func (u *undistribution) save(ctx context.Context) error { return jobs.Save(ctx, u.run, u.saved) }

func (u *undistribution) load(ctx context.Context) (err error) {
	q := u.run.Cluster.Queries
	if u.all, err = topology.LoadTables(ctx, q); err != nil {
		return err
	}
	if u.members, err = shardset.ReadTemplates(ctx, q, u.all.Where(func(t topology.Table) bool { return u.saved.Routers[t.ID] != 0 })); err != nil {
		return err
	}
	u.sources = shardset.Sources{}
	var moverTables []*mover.Table
	for _, id := range groupsOf(u.members) {
		group, err := topology.LoadGroup(ctx, q, id)
		if err != nil {
			return err
		}
		members := u.members.Where(func(m ddl.Member) bool { return m.GroupID == id })
		for index, node := range group.Placements {
			u.sources.Add(node, members, index)
		}
		for _, m := range members.Leaves() {
			moverTables = append(moverTables, u.moverTable(m, group))
		}
	}
	workers, err := u.run.Cluster.Nodes(ctx)
	if err != nil {
		return err
	}
	for _, node := range workers.Workers() {
		u.sources.Add(node.ID, u.members.References(), 0)
	}
	u.pipeline.Use(0, u, moverTables)
	return nil
}

func groupsOf(members ddl.Family) []int32 {
	var ids []int32
	for _, m := range members.Sharded() {
		ids = append(ids, m.GroupID)
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// moverTable tells the mover to merge a table's shards into its successor.
func (u *undistribution) moverTable(m ddl.Member, group topology.Group) *mover.Table {
	shown := u.run.ShowTable(m.Name.String(), group.Placements)
	table := &mover.Table{
		Name: m.Name.String(), Def: m.Def, SourceKey: mover.KeyOf(m.Table),
		Targets: []mover.Location{{Node: topology.CoordinatorID, Name: u.staged(m.Table)}},
	}
	for index, node := range group.Placements {
		table.Sources = append(table.Sources, mover.Location{Node: node, Name: ddl.Shard(m.Table, index)})
		table.Cells = append(table.Cells, jobs.Cell{Table: shown, Shard: index})
	}
	return table
}

func (u *undistribution) staged(t topology.Table) sqltext.Name { return ddl.StageOf(u.run.ID)(t) }

func (u *undistribution) step(ctx context.Context, name string, body func(context.Context, *fanout.Txn) error) error {
	return fanout.Atomically(ctx, u.run, fanout.Step{Name: name, Locks: u.request.DDLLocks()}, body)
}

func (u *undistribution) check(ctx context.Context) error {
	var plan Plan
	err := transfer.Recheck(ctx, u.run, u.request.DDLLocks(), func(ctx context.Context) (_ []verdict.Problem, err error) {
		plan, err = u.service.Plan(ctx, u.request)
		return plan.Problems, cmp.Or(err, plan.Unreachable)
	})
	if err != nil {
		return err
	}
	if err := u.run.CheckEffects(ctx, plan.Effects); err != nil {
		return err
	}
	u.saved = checkpoint{Routers: map[int32]uint32{}, Fingerprints: map[int32]catalog.Fingerprint{}}
	for _, m := range plan.routers {
		u.saved.Routers[m.ID], u.saved.Fingerprints[m.ID] = m.Def.OID, m.Def.Fingerprint()
	}
	if err := u.save(ctx); err != nil {
		return err
	}
	if err := u.load(ctx); err != nil {
		return err
	}
	return u.sources.RefuseDrift(ctx, u.run.Cluster, u.run.Nodes)
}

// prepare creates the tables' successors in hidden schemas, without the triggers and checks that copied rows would meet.
func (u *undistribution) prepare(ctx context.Context) error {
	err := u.step(ctx, "define", func(ctx context.Context, txn *fanout.Txn) error {
		successors := u.members.Sharded()
		for i, m := range successors {
			router, err := catalog.Read(ctx, txn.Coordinator.Q, u.saved.Routers[m.ID])
			if err != nil {
				return fmt.Errorf("read the router of %s: %w", m.Name, err)
			}
			successors[i].Def = ddl.Successor(m.Def, router)
		}
		return txn.Coordinator.Run(ctx, successors.CreateSuccessors(u.staged)...)
	})
	if err == nil {
		fault.At(ctx, fault.AfterShardsCreated)
	}
	return err
}

// CheckUnused has nothing to check. The new tables and the job's record of them are both on the coordinator, so a failover loses both.
func (u *undistribution) CheckUnused(context.Context) error { return nil }

// Complete gives the new tables their checks and indexes.
func (u *undistribution) Complete(ctx context.Context, _ *shardset.Reservation) error {
	u.run.SetActivity("Building indexes and checks on the coordinator.")
	return fanout.Pieces{}.RunOnce(ctx, u.run, u.Built())
}

// Built returns the work that Complete does.
func (u *undistribution) Built() []fanout.Piece {
	sharded := u.members.Sharded()
	statements := slices.Concat(
		sharded.CompleteSuccessors(u.staged),
		sharded.Leaves().ParentsFirst(func(m ddl.Member) []string {
			return []string{ddl.GuardByIndex(u.staged(m.Table), u.guardIndex(m.Table), u.pipeline.Marker)}
		}),
	)
	return []fanout.Piece{{Name: "complete", Unit: fanout.UnitOn(topology.CoordinatorID, statements...)}}
}

func (u *undistribution) guardIndex(t topology.Table) string {
	return fmt.Sprintf("shardhelm_guard_%d_%d", u.run.ID, t.ID)
}

func (u *undistribution) undo(ctx context.Context) error {
	if err := u.pipeline.RemoveStreams(ctx); err != nil {
		return err
	}
	if allowed, err := u.sources.AllowUndo(ctx, u.run, u.saved.Publication != ""); err != nil || !allowed {
		return err
	}
	err := u.run.On(ctx, u.run.Cluster.Coordinator(), func(conn *cluster.Conn) error { return conn.Run(ctx, u.members.Sharded().Drop(u.staged)...) })
	if err != nil {
		return fmt.Errorf("drop the staged tables: %w", err)
	}
	return fanout.ForgetPieces(ctx, u.run, nil)
}
