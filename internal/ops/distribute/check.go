package distribute

import (
	"cmp"
	"context"
	"fmt"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// check checks the tables again, since the job may have been queued, and records them before anything is created.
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
		return report.Problems, cmp.Or(err, report.Resources.Unreachable)
	})
	if err != nil {
		return err
	}
	if err := d.run.CheckEffects(ctx, report.Effects); err != nil {
		return err
	}
	nodes, err := d.run.Cluster.Nodes(ctx)
	if err != nil {
		return err
	}
	d.pipeline.Connections.Ceilings = report.Resources.Connections
	d.saved = checkpoint{State: transfer.State{Empty: report.Empty}, Fingerprints: map[string]catalog.Fingerprint{}, Workers: nodes.Workers().IDs()}
	for _, m := range report.Tables {
		d.saved.Fingerprints[m.Name.String()] = m.Def.Fingerprint()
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
	ids := map[int32]int32{} // from the report's provisional IDs to the recorded ones
	for _, m := range report.Tables {
		row := queries.InsertTableParams{Name: m.Name.Name, ParentID: ids[m.ParentID], Partitioned: m.Partitioned, KeyColumn: m.Key, JobID: d.run.ID}
		if !m.Reference() {
			row.GroupID = groupID
		}
		if row.SchemaID, err = q.NumberSchema(ctx, m.Name.Schema); err != nil {
			return fmt.Errorf("record schema %s: %w", sqltext.Ident(m.Name.Schema), err)
		}
		if ids[m.ID], err = q.InsertTable(ctx, row); err != nil {
			return fmt.Errorf("record table %s: %w", m.Name, err)
		}
	}
	return nil
}

func (d *distribution) joinGroup(ctx context.Context, q *queries.Queries, group topology.Group) (int32, error) {
	switch with := d.request.ColocateWith; {
	case len(group.Placements) == 0:
		return 0, nil
	case with == readiness.ColocateNone:
		return topology.CreateGroup(ctx, q, group, false)
	case with == "" || with == readiness.ColocateDefault:
		return topology.JoinDefaultGroup(ctx, q, group)
	}
	id, err := q.HoldGroup(ctx, group.ID)
	if pgerr.IsNoRows(err) {
		err = verdict.Problemf("colocation", "%s is no longer distributed.", d.request.ColocateWith).Err()
	}
	return id, err
}
