package distribute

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
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/internal/transfer/shardset"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// undistribution is one job that makes tables ordinary again.
type undistribution struct {
	service *Service
	run     *jobs.Run
	request UndistributeRequest
	saved   undistributionCheckpoint

	all topology.Tables
	// members are defined by their templates. There are none before the check, and none once they are forgotten.
	members ddl.Family
	origins origins
	room    *shardset.Room
	mover   *mover.Mover
}

type undistributionCheckpoint struct {
	// Routers holds the OID of each member's router, and Fingerprints its definition, by the member's ID.
	Routers      map[int32]uint32              `json:"routers"`
	Fingerprints map[int32]catalog.Fingerprint `json:"fingerprints"`
	Publication  string                        `json:"publication"`
}

func (u *undistribution) phases() []jobs.Phase {
	return []jobs.Phase{
		{Name: "check", Run: u.check},
		{Name: "prepare", Run: u.room.Hold(u.prepare)},
		{Name: "copy", Run: u.room.Hold(func(ctx context.Context) error { return u.mover.Copy(ctx) })},
		{Name: "index", Run: u.buildIndexes},
		{Name: "catch up", Run: u.room.Hold(func(ctx context.Context) error { return u.mover.CatchUp(ctx) })},
		{Name: "verify", Run: u.room.Hold(u.verify)},
		{Name: "cut over", Run: u.room.Hold(u.cutOver)},
		{Name: "finish", Run: u.finish, Final: true},
	}
}

func (s *Service) openUndistribution(ctx context.Context, run *jobs.Run) (jobs.Work, error) {
	u := &undistribution{service: s, run: run}
	u.room = &shardset.Room{Run: run, Nodes: func() []topology.NodeID { return u.origins.nodes() }}
	var specErr, savedErr error
	u.request, specErr = jobs.Spec[UndistributeRequest](run)
	u.saved, savedErr = jobs.Checkpoint[undistributionCheckpoint](run)
	committed := func(ctx context.Context) (bool, error) { return fanout.Committed(ctx, run, cutoverStep) }
	// Whatever an earlier owner left in doubt holds locks on what is read next.
	_, settleErr := committed(ctx)
	if err := errors.Join(specErr, savedErr, settleErr); err != nil {
		return jobs.Work{}, err
	}
	return jobs.Work{Phases: u.phases(), Committed: committed, Undo: u.undo, Close: u.close}, u.load(ctx)
}

func (u *undistribution) close() {
	if u.mover != nil {
		u.mover.Close()
	}
	u.room.Release()
}

func (u *undistribution) load(ctx context.Context) (err error) {
	q := u.run.Cluster.Queries
	if u.all, err = topology.LoadTables(ctx, q); err != nil {
		return err
	}
	if u.members, err = shardset.ReadTemplates(ctx, q, u.all.Where(func(t topology.Table) bool { return u.saved.Routers[t.ID] != 0 })); err != nil {
		return err
	}
	u.origins = origins{}
	var flows []*mover.Table
	for _, id := range groupsOf(u.members) {
		group, err := topology.LoadGroup(ctx, q, id)
		if err != nil {
			return err
		}
		members := u.members.Where(func(m ddl.Member) bool { return m.GroupID == id })
		for index, node := range group.Placements {
			u.origins.add(node, members, index)
		}
		for _, m := range members.Leaves() {
			flows = append(flows, u.flow(m, group))
		}
	}
	workers, err := u.run.Cluster.Nodes(ctx)
	if err != nil {
		return err
	}
	for _, node := range workers.Workers() {
		u.origins.add(node.ID, u.members.References(), 0)
	}
	if u.mover != nil {
		u.mover.Close()
	}
	u.mover = mover.New(u.run, 0, flows, u.request.Limits)
	return nil
}

func groupsOf(members ddl.Family) []int32 {
	var ids []int32
	for _, m := range members.Sharded() {
		ids = append(ids, m.GroupID)
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// flow merges a table's shards into its successor.
func (u *undistribution) flow(m ddl.Member, group topology.Group) *mover.Table {
	shown := u.run.Track(m.Name.String(), group.Placements)
	flow := &mover.Table{
		Name: m.Name.String(), Def: m.Def, Key: m.Key, KeyType: m.KeyType,
		Targets: []mover.Place{{Node: topology.CoordinatorID, Name: u.staged(m.Table)}},
	}
	for index, node := range group.Placements {
		flow.Sources = append(flow.Sources, mover.Place{Node: node, Name: ddl.Shard(m.Table, index)})
		flow.Cells = append(flow.Cells, jobs.Cell{Table: shown, Shard: index})
	}
	return flow
}

func (u *undistribution) staged(t topology.Table) sqltext.Name { return ddl.StageOf(u.run.ID)(t) }
func (u *undistribution) marker() string                       { return fmt.Sprintf("j%d", u.run.ID) }

func (u *undistribution) step(ctx context.Context, name string, body func(context.Context, *fanout.Txn) error) error {
	return fanout.Atomically(ctx, u.run, fanout.Step{Name: name, Locks: u.request.patient()}, body)
}

func (u *undistribution) check(ctx context.Context) error {
	var plan UndistributePlan
	err := judge(ctx, u.run, u.request.patient(), func(ctx context.Context) (_ []verdict.Problem, err error) {
		plan, err = u.service.PlanUndistribution(ctx, u.request)
		return plan.Problems, cmp.Or(err, plan.unreachable)
	})
	if err != nil {
		return err
	}
	u.saved = undistributionCheckpoint{Routers: map[int32]uint32{}, Fingerprints: map[int32]catalog.Fingerprint{}}
	for _, m := range plan.routers {
		u.saved.Routers[m.ID], u.saved.Fingerprints[m.ID] = m.Def.OID, m.Def.Fingerprint()
	}
	if err := jobs.Save(ctx, u.run, u.saved); err != nil {
		return err
	}
	if err := u.load(ctx); err != nil {
		return err
	}
	return u.origins.refuseDrift(ctx, u.run.Cluster, u.run.Nodes)
}

// prepare creates the tables' successors out of sight, with nothing that would fire or refuse as rows are written.
func (u *undistribution) prepare(ctx context.Context) (err error) {
	err = u.step(ctx, "define", func(ctx context.Context, txn *fanout.Txn) error {
		successors := u.members.Sharded()
		for i, m := range successors {
			router, err := catalog.Read(ctx, txn.Coordinator.Q, u.saved.Routers[m.ID])
			if err != nil {
				return err
			}
			successors[i].Def = ddl.Successor(m.Def, router)
		}
		return txn.Coordinator.Run(ctx, successors.CreateSuccessors(u.staged)...)
	})
	if err != nil || u.saved.Publication != "" {
		return err
	}
	fault.At(ctx, fault.AfterShardsCreated)
	if u.saved.Publication, err = u.mover.Publish(ctx, u.request.patient()); err != nil {
		return err
	}
	return jobs.Save(ctx, u.run, u.saved)
}

func (u *undistribution) buildIndexes(ctx context.Context) error {
	u.run.Say("Building indexes and checks on the coordinator.")
	return fanout.Pieces{}.RunOnce(ctx, u.run, u.completion())
}

func (u *undistribution) completion() []fanout.Piece {
	sharded := u.members.Sharded()
	statements := slices.Concat(
		sharded.CompleteSuccessors(u.staged),
		sharded.Leaves().Down(func(m ddl.Member) []string {
			return []string{ddl.GuardByIndex(u.staged(m.Table), u.guardIndex(m.Table), u.marker())}
		}),
	)
	return []fanout.Piece{{Name: "complete", Unit: fanout.Plain(topology.CoordinatorID, statements...)}}
}

func (u *undistribution) guardIndex(t topology.Table) string {
	return fmt.Sprintf("shardhelm_guard_%d_%d", u.run.ID, t.ID)
}

func (u *undistribution) verify(ctx context.Context) error {
	if !u.request.Verify {
		return nil
	}
	return u.mover.Verify(ctx)
}

func (u *undistribution) undo(ctx context.Context) error {
	if err := u.mover.Remove(ctx, u.request.patient()); err != nil {
		return err
	}
	if allowed, err := u.origins.allowUndo(ctx, u.run, u.saved.Publication != ""); err != nil || !allowed {
		return err
	}
	err := u.run.On(ctx, u.run.Cluster.Coordinator(), func(conn *cluster.Conn) error { return conn.Run(ctx, u.members.Sharded().Drop(u.staged)...) })
	if err != nil {
		return err
	}
	return fanout.ForgetPieces(ctx, u.run, nil)
}
