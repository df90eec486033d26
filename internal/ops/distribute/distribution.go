package distribute

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/internal/transfer/shardset"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

const cutoverStep = "cut over"

// distribution is one job that distributes tables and makes reference tables.
type distribution struct {
	run     *jobs.Run
	request Request
	saved   distributionCheckpoint
	room    *shardset.Room

	// all is every table in the metadata; members is this job's, defined by their templates once those exist.
	all     topology.Tables
	members ddl.Family
	group   topology.Group
	// mover is nil until the templates exist.
	mover  *mover.Mover
	shards *shardset.Set
}

type distributionCheckpoint struct {
	// Fingerprints holds each table's definition as it was judged, by name.
	Fingerprints map[string]catalog.Fingerprint `json:"fingerprints"`
	// Workers are those that get a copy of each reference table.
	Workers []topology.NodeID `json:"workers"`
	// Empty says that the tables had no rows, and have not been seen to have any since.
	Empty bool `json:"empty"`
	// Late says that rows turned up only at the cutover, which therefore copies them first.
	Late bool `json:"late"`
	// Publication is the mover's version when it had just published.
	Publication string `json:"publication"`
}

func (d *distribution) phases() []jobs.Phase {
	return []jobs.Phase{
		{Name: "check", Run: d.check},
		{Name: "prepare", Run: d.room.Hold(d.prepare)},
		{Name: "copy", Run: d.room.Hold(d.copySnapshot)},
		{Name: "index", Run: d.room.Hold(d.buildIndexes)},
		{Name: "catch up", Run: d.room.Hold(d.catchUp)},
		{Name: "verify", Run: d.room.Hold(d.verify)},
		{Name: "cut over", Run: d.room.Hold(d.cutOver)},
		{Name: "finish", Run: d.finish, Final: true},
	}
}

func openDistribution(ctx context.Context, run *jobs.Run) (jobs.Work, error) {
	d := &distribution{run: run}
	d.room = &shardset.Room{Run: run, Nodes: d.workers}
	var specErr, savedErr error
	d.request, specErr = jobs.Spec[Request](run)
	d.saved, savedErr = jobs.Checkpoint[distributionCheckpoint](run)
	if err := errors.Join(specErr, savedErr); err != nil {
		return jobs.Work{}, err
	}
	// Whatever an earlier owner left in doubt holds locks on what is read next.
	committed := func(ctx context.Context) (bool, error) { return fanout.Committed(ctx, run, cutoverStep) }
	if _, err := committed(ctx); err != nil {
		return jobs.Work{}, err
	}
	return jobs.Work{Phases: d.phases(), Committed: committed, Undo: d.undo, Close: d.close}, d.load(ctx)
}

func (d *distribution) close() {
	if d.mover != nil {
		d.mover.Close()
	}
	d.room.Release()
}

// load reads what the job has recorded so far.
func (d *distribution) load(ctx context.Context) (err error) {
	q := d.run.Cluster.Queries
	if d.all, err = topology.LoadTables(ctx, q); err != nil {
		return err
	}
	d.members, err = shardset.ReadTemplates(ctx, q, d.all.Where(func(t topology.Table) bool { return t.JobID == d.run.ID }))
	defined := err == nil && len(d.members) > 0
	if err != nil && !errors.Is(err, verdict.ErrNotFound) {
		return err
	}
	if sharded := d.members.Sharded(); len(sharded) > 0 {
		if d.group, err = topology.LoadGroup(ctx, q, sharded[0].GroupID); err != nil {
			return err
		}
	}
	d.shards = shardset.New(d.run, d.marker(), d.members, d.group, d.saved.Workers)
	if defined && d.mover == nil {
		d.mover = mover.New(d.run, 0, d.shards.Flows(shardset.OnCoordinator), d.request.Limits)
	}
	return nil
}

func (d *distribution) marker() string { return fmt.Sprintf("j%d", d.run.ID) }

// workers returns those that get a shard or a copy.
func (d *distribution) workers() []topology.NodeID {
	nodes := slices.Collect(maps.Keys(d.group.ShardsPerWorker()))
	if len(d.members.References()) > 0 {
		nodes = append(nodes, d.saved.Workers...)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

func (d *distribution) opener() *cutover.Opener {
	o := &cutover.Opener{Run: d.run, Workers: d.workers()}
	for _, m := range d.members.Sharded().Roots() {
		o.Tables = append(o.Tables, m.Name)
	}
	return o
}

func (d *distribution) publish(ctx context.Context) (err error) {
	if d.saved.Empty || d.saved.Publication != "" {
		return nil
	}
	if d.saved.Publication, err = d.mover.Publish(ctx, d.request.patient()); err != nil {
		return err
	}
	return jobs.Save(ctx, d.run, d.saved)
}

func (d *distribution) copySnapshot(ctx context.Context) error {
	if d.saved.Empty {
		return nil
	}
	return d.shards.Fill(ctx, d.mover)
}

func (d *distribution) buildIndexes(ctx context.Context) error { return d.shards.Complete(ctx, d.room) }

func (d *distribution) catchUp(ctx context.Context) error {
	if d.saved.Empty {
		return nil
	}
	return d.mover.CatchUp(ctx)
}

func (d *distribution) verify(ctx context.Context) error {
	if d.saved.Empty || !d.request.Verify {
		return nil
	}
	return d.mover.Verify(ctx)
}
