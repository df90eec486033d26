package distribute

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
	"github.com/shardhelm/shardhelm/internal/transfer/shardset"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// distribution is one job that distributes tables and makes reference tables.
type distribution struct {
	run      *jobs.Run
	request  readiness.Request
	saved    checkpoint
	pipeline *transfer.Pipeline

	// all holds every table in the metadata. members holds this job's tables, defined by their templates once those exist.
	all     topology.Tables
	members ddl.Family
	group   topology.Group
	shards  *shardset.Set
}

type checkpoint struct {
	transfer.State
	// Fingerprints holds each table's definition as it was checked, by name.
	Fingerprints map[string]catalog.Fingerprint `json:"fingerprints"`
	// Workers are those that get a copy of each reference table.
	Workers []topology.NodeID `json:"workers"`
}

func openDistribution(ctx context.Context, run *jobs.Run) (jobs.Work, error) {
	d := &distribution{run: run}
	var specErr, savedErr error
	d.request, specErr = jobs.Spec[readiness.Request](run)
	d.saved, savedErr = jobs.Checkpoint[checkpoint](run)
	d.pipeline = &transfer.Pipeline{
		Options: d.request.Options, Run: run, Step: transfer.CutoverStep, Marker: transfer.Marker(run),
		State: &d.saved.State, Save: d.save, Connections: &shardset.Reservation{Run: run, Nodes: d.workers},
		Prepare: d.prepare, Cutover: d.cutover, Reroute: d.reroute,
	}
	_, recoveryErr := d.pipeline.Committed(ctx)
	if err := errors.Join(specErr, savedErr, recoveryErr); err != nil {
		return jobs.Work{}, err
	}
	return jobs.Work{
		Phases: transfer.JobPhases(d.check, d.pipeline.RunPhase, d.finish), Committed: d.pipeline.Committed, Undo: d.undo, Close: d.pipeline.Close,
	}, d.load(ctx)
}

func (d *distribution) save(ctx context.Context) error { return jobs.Save(ctx, d.run, d.saved) }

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
	d.shards = shardset.New(d.run, d.pipeline.Marker, d.members, d.group, d.saved.Workers)
	if defined {
		d.pipeline.Use(0, d.shards, d.shards.MoverTables(shardset.OnCoordinator))
	}
	return nil
}

// workers returns the workers that get a shard or a copy.
func (d *distribution) workers() []topology.NodeID {
	nodes := slices.Collect(maps.Keys(d.group.ShardsPerWorker()))
	if len(d.members.References()) > 0 {
		nodes = append(nodes, d.saved.Workers...)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

func (d *distribution) opener() *cutover.LinkOpener {
	return &cutover.LinkOpener{Run: d.run, Workers: d.workers(), Tables: d.members.Sharded().Roots().Names()}
}
