package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/internal/transfer/shardset"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// checkTables refuses a worker that could not hold the tables which the cluster has.
func checkTables(ctx context.Context, c *cluster.Cluster, node cluster.Node) error {
	tables, err := topology.LoadTables(ctx, c.Queries)
	if err != nil || len(tables) == 0 {
		return err
	}
	conn, err := node.Connect(ctx, cluster.Session{})
	if err != nil {
		return verdict.Problemf("node_unreachable", "Cannot reach %s.", pgerr.Describe(err)).At("url").Err()
	}
	defer conn.Release(ctx)
	var problems []verdict.Problem
	for _, t := range tables.Where(func(t topology.Table) bool { return t.ParentID == 0 }) {
		columns, err := columnNames(ctx, c.Queries, t)
		if err != nil {
			return fmt.Errorf("read a template's columns: %w", err)
		}
		reserved, err := rules.CheckReservedColumns(ctx, c.Queries, conn.Q, node.Name, t.Name, columns)
		if err != nil {
			return err
		}
		problems = append(problems, reserved...)
	}
	shared, err := checkSharedObjects(ctx, c, conn, tables)
	if err != nil {
		return err
	}
	problems = append(problems, shared...)
	references, err := shardset.PeekTemplates(ctx, c, tables.Where(func(t topology.Table) bool { return t.Reference() && t.Active() }))
	return cmp.Or(err, verdict.Refuse(append(problems, mover.CheckSources(references)...)...))
}

// checkSharedObjects returns what keeps a worker from getting the cluster's types, functions and reference tables.
func checkSharedObjects(ctx context.Context, c *cluster.Cluster, conn *cluster.Conn, tables topology.Tables) ([]verdict.Problem, error) {
	objects, err := sharedobj.Recorded(ctx, c.Queries)
	if err != nil {
		return nil, err
	}
	problems, err := sharedobj.Check(ctx, conn.Q, conn.Node.Name, objects)
	for _, t := range tables.Where(topology.Table.Reference) {
		if err != nil {
			break
		}
		var denied []verdict.Problem
		if denied, err = sharedobj.CheckSchema(ctx, conn.Q, conn.Node.Name, t.Name.Schema); len(denied) > 0 && !slices.Contains(problems, denied[0]) {
			problems = append(problems, denied...)
		}
	}
	return problems, err
}

// columnNames takes no lock. A table that is just being distributed or dropped may have no template, and then has no columns.
func columnNames(ctx context.Context, q *queries.Queries, t topology.Table) ([]string, error) {
	oid, _, err := catalog.Find(ctx, q, ddl.Template(t))
	if errors.Is(err, verdict.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	columns, err := q.ListColumnNames(ctx, oid)
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = column.Name
	}
	return names, err
}
