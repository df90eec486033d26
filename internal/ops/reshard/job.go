package reshard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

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
	"github.com/shardhelm/shardhelm/queries"
)

// job is one reshard.
type job struct {
	service *Service
	run     *jobs.Run
	spec    spec
	saved   checkpoint

	// former and next are the tables before and after the cutover, defined by their templates. There are none before the check.
	former, next ddl.Family
	// all is every table, as it is after the cutover.
	all      topology.Tables
	sources  shardset.Sources
	shards   *shardset.Set
	pipeline *transfer.Pipeline
}

type checkpoint struct {
	// Tables holds, by ID, what the metadata no longer has of each table once the cutover has committed.
	Tables map[int32]formerTable `json:"tables"`
	// Groups holds the groups that they leave.
	Groups map[int32]topology.Group `json:"groups"`
	Target topology.Group           `json:"target"`
	// Default says that the target takes the place of a default group.
	Default bool `json:"default"`
	// Kept holds the workers that have lost the cutover, and so keep their old shards.
	Kept []topology.NodeID `json:"kept"`
	transfer.State
}

type formerTable struct {
	Group       int32               `json:"group"`
	Key         string              `json:"key"`
	NextKey     string              `json:"next_key"`
	Router      uint32              `json:"router"`
	Fingerprint catalog.Fingerprint `json:"fingerprint"`
}

func (s *Service) open(ctx context.Context, run *jobs.Run) (jobs.Work, error) {
	j := &job{service: s, run: run}
	var specErr, savedErr error
	j.spec, specErr = jobs.Spec[spec](run)
	j.saved, savedErr = jobs.Checkpoint[checkpoint](run)
	j.pipeline = &transfer.Pipeline{
		Options: j.spec.Options, Run: run, Step: transfer.CutoverStep, Marker: transfer.Marker(run), State: &j.saved.State, Save: j.save,
		Connections: &shardset.Reservation{Run: run, Nodes: j.workers}, Prepare: j.prepare, Cutover: j.cutover, Reroute: j.reroute,
	}
	_, recoveryErr := j.pipeline.Committed(ctx)
	if err := errors.Join(specErr, savedErr, recoveryErr); err != nil {
		return jobs.Work{}, err
	}
	return jobs.Work{
		Phases: transfer.JobPhases(j.check, j.pipeline.RunPhase, j.finish), Committed: j.pipeline.Committed, Undo: j.undo, Close: j.pipeline.Close,
	}, j.load(ctx)
}

func (j *job) save(ctx context.Context) error { return jobs.Save(ctx, j.run, j.saved) }

func (j *job) staged(t topology.Table) sqltext.Name { return ddl.StageOf(j.run.ID)(t) }

func (j *job) step(ctx context.Context, name string, body func(context.Context, *fanout.Txn) error) error {
	return fanout.Atomically(ctx, j.run, fanout.Step{Name: name, Locks: j.spec.DDLLocks()}, body)
}

func (j *job) targets() []topology.NodeID {
	return slices.Compact(slices.Sorted(slices.Values(j.saved.Target.Placements)))
}

func (j *job) workers() []topology.NodeID {
	return slices.Compact(slices.Sorted(slices.Values(append(j.targets(), j.sources.Nodes()...))))
}

func inGroup(t topology.Table, group topology.Group, key string) topology.Table {
	t.GroupID, t.KeyType, t.Shards, t.Key = group.ID, group.KeyType, len(group.Placements), key
	return t
}

func (j *job) load(ctx context.Context) (err error) {
	if len(j.saved.Tables) == 0 {
		return nil
	}
	q := j.run.Cluster.Queries
	if j.all, err = topology.LoadTables(ctx, q); err != nil {
		return err
	}
	for i, t := range j.all {
		if was, member := j.saved.Tables[t.ID]; member {
			j.all[i] = inGroup(t, j.saved.Target, was.NextKey)
		}
	}
	if j.next, err = shardset.ReadTemplates(ctx, q, j.all.Where(func(t topology.Table) bool { return j.saved.Tables[t.ID].Router != 0 })); err != nil {
		return err
	}
	j.former = slices.Clone(j.next)
	for i, m := range j.former {
		was := j.saved.Tables[m.ID]
		j.former[i].Table = inGroup(m.Table, j.saved.Groups[was.Group], was.Key)
	}
	j.sources = sourcesOf(j.former, j.saved.Groups)
	j.pipeline.Connections.Streams = len(j.sources)
	j.shards = shardset.New(j.run, j.pipeline.Marker, j.next, j.saved.Target, nil)
	j.pipeline.Use(0, j.shards, j.shards.MoverTables(j.origin(ddl.Shard)))
	j.run.Update(func(p *jobs.Progress) { p.Flow = j.flow() })
	return nil
}

// origin says where a table's old shards are, under some name.
func (j *job) origin(name func(topology.Table, int) sqltext.Name) func(topology.Table) mover.Origin {
	return func(t topology.Table) mover.Origin {
		was, _ := j.former.Find(t.ID)
		origin := mover.Origin{Key: mover.KeyOf(was.Table)}
		for index, node := range j.saved.Groups[was.GroupID].Placements {
			origin.Places = append(origin.Places, mover.Location{Node: node, Name: name(was.Table, index)})
		}
		return origin
	}
}

func (j *job) check(ctx context.Context) error {
	if len(j.saved.Tables) > 0 {
		return nil
	}
	var plan Plan
	err := transfer.Recheck(ctx, j.run, j.spec.DDLLocks(), func(ctx context.Context) (_ []verdict.Problem, err error) {
		plan, err = j.service.check(ctx, j.spec.Request)
		return plan.Problems, cmp.Or(err, plan.Unreachable)
	})
	if err != nil {
		return err
	}
	if !slices.Equal(plan.former.Names(), j.spec.Tables) {
		return verdict.Problemf("stale_plan", "Tables have joined or left since this was planned. Plan it again.").Err()
	}
	if err := j.run.CheckEffects(ctx, plan.Effects); err != nil {
		return err
	}
	saved := checkpoint{Tables: map[int32]formerTable{}, Groups: plan.groups, Target: plan.target}
	for i, m := range plan.routers {
		saved.Tables[m.ID] = formerTable{Group: m.GroupID, Key: m.Key, NextKey: plan.next[i].Key, Router: m.Def.OID, Fingerprint: m.Def.Fingerprint()}
	}
	if plan.target.ID == 0 {
		first := plan.former[0]
		id, _, err := topology.FindDefaultGroup(ctx, j.run.Cluster.Queries, first.KeyType, first.Shards)
		if saved.Default = j.spec.wholeGroup() && id == first.GroupID; err != nil {
			return err
		}
		if saved.Target, err = j.createGroup(ctx, plan.target); err != nil {
			return err
		}
	}
	j.saved = saved
	if err := j.save(ctx); err != nil {
		return err
	}
	return j.load(ctx)
}

// createGroup returns the group that an earlier try has made, if there was one.
func (j *job) createGroup(ctx context.Context, group topology.Group) (topology.Group, error) {
	err := j.step(ctx, "group", func(ctx context.Context, txn *fanout.Txn) error {
		id, err := topology.CreateGroup(ctx, txn.Coordinator.Q, group, false)
		if err != nil {
			return err
		}
		return txn.Coordinator.Q.SetGroupOfJob(ctx, queries.SetGroupOfJobParams{ID: id, JobID: j.run.ID})
	})
	if err != nil {
		return group, err
	}
	id, err := j.run.Cluster.Queries.FindGroupOfJob(ctx, j.run.ID)
	if err != nil {
		return group, err
	}
	return topology.LoadGroup(ctx, j.run.Cluster.Queries, id)
}

// prepare creates the new routers in hidden schemas, and the empty shards.
func (j *job) prepare(ctx context.Context) error {
	j.run.SetActivity("Creating the new routers.")
	if err := j.onNextRouters(ctx, "define", ddl.Family.CreateBareRouters); err != nil {
		return err
	}
	routes := make([]fanout.Piece, len(j.saved.Target.Placements))
	for index, node := range j.saved.Target.Placements {
		routes[index] = fanout.Piece{
			Name: fmt.Sprintf("route %d", index), Unit: fanout.UnitOn(topology.CoordinatorID, j.next.Provisional().CreateRoutesAt(j.staged, index, node)...),
		}
	}
	if err := j.shards.Create(ctx, routes...); err != nil {
		return err
	}
	fault.At(ctx, fault.AfterShardsCreated)
	return j.onNextRouters(ctx, "dress", ddl.Family.CompleteRouters)
}

func (j *job) onNextRouters(ctx context.Context, step string, statements func(ddl.Family, ddl.NameFunc) []string) error {
	return j.step(ctx, step, func(ctx context.Context, txn *fanout.Txn) (err error) {
		routers := slices.Clone(j.former)
		for i, m := range routers {
			if routers[i].Def, err = catalog.Read(ctx, txn.Coordinator.Q, j.saved.Tables[m.ID].Router); err != nil {
				return fmt.Errorf("read the router of %s: %w", m.Name, err)
			}
		}
		return txn.Coordinator.Run(ctx, append([]string{sqltext.AdvisoryLock(transfer.SchemasLock)}, statements(nextRouters(j.next, routers).Provisional(), j.staged)...)...)
	})
}
