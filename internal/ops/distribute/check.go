package distribute

import (
	"cmp"
	"context"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// check judges the tables again, since the job may have been queued, and records them before anything is created.
func (d *distribution) check(ctx context.Context) error {
	if len(d.members) > 0 {
		return nil
	}
	d.run.SetActivity("Checking the tables and the nodes.")
	request := d.request
	request.Job = d.run.ID
	var report readiness.Report
	err := transfer.Recheck(ctx, d.run, d.request.DDLLocks(), func(ctx context.Context) (_ []verdict.Problem, err error) {
		report, err = readiness.Check(ctx, d.run.Cluster, request)
		return report.Problems, cmp.Or(err, report.Room.Unreachable)
	})
	if err != nil {
		return err
	}
	nodes, err := d.run.Cluster.Nodes(ctx)
	if err != nil {
		return err
	}
	d.pipeline.Connections.Ceilings = report.Room.Connections
	d.saved = checkpoint{State: transfer.State{Empty: report.Empty}, Fingerprints: map[string]catalog.Fingerprint{}, Workers: nodes.Workers().IDs()}
	for _, family := range report.Families {
		for _, def := range family {
			d.saved.Fingerprints[def.Name.String()] = def.Fingerprint()
		}
	}
	if err := d.save(ctx); err != nil {
		return err
	}
	err = d.step(ctx, "record", func(ctx context.Context, txn *fanout.Txn) error {
		return d.record(ctx, txn.Coordinator.Q, report)
	})
	if err != nil {
		return err
	}
	return d.load(ctx)
}

func (d *distribution) record(ctx context.Context, q *queries.Queries, report readiness.Report) error {
	groupID, err := d.joinGroup(ctx, q, report.Group)
	if err != nil {
		return err
	}
	ids := map[uint32]int32{}
	for i, family := range report.Families {
		row := queries.InsertTableParams{KeyColumn: d.request.Members[i].Key, JobID: d.run.ID}
		if row.KeyColumn != "" {
			row.GroupID = groupID
		}
		for _, def := range family {
			if row.SchemaID, err = q.NumberSchema(ctx, def.Name.Schema); err != nil {
				return err
			}
			row.Name, row.ParentID, row.Partitioned = def.Name.Name, ids[def.ParentOID], def.Kind == catalog.Partitioned
			if ids[def.OID], err = q.InsertTable(ctx, row); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *distribution) joinGroup(ctx context.Context, q *queries.Queries, group topology.Group) (int32, error) {
	switch with := d.request.ColocateWith; {
	case len(group.Placements) == 0:
		return 0, nil
	case with == "none":
		return topology.CreateGroup(ctx, q, group, false)
	case with == "" || with == "default":
		return topology.JoinDefaultGroup(ctx, q, group)
	}
	id, err := q.HoldGroup(ctx, group.ID)
	if pgerr.IsNoRows(err) {
		err = verdict.Problemf("colocation", "%s is no longer distributed.", d.request.ColocateWith).Err()
	}
	return id, err
}
