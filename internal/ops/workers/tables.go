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
	denied, err := checkSchemas(ctx, c, conn, tables)
	if err != nil {
		return err
	}
	problems = append(problems, denied...)
	references, err := shardset.PeekTemplates(ctx, c, tables.Where(func(t topology.Table) bool { return t.Reference() && t.Active() }))
	return cmp.Or(err, verdict.Refuse(append(problems, mover.CheckSources(references)...)...))
}

// checkSchemas returns the schemas in which a worker may not create the cluster's types, functions and reference tables.
func checkSchemas(ctx context.Context, c *cluster.Cluster, conn *cluster.Conn, tables topology.Tables) (problems []verdict.Problem, err error) {
	objects, err := sharedobj.Recorded(ctx, c.Queries)
	if err != nil {
		return nil, err
	}
	var schemas []string
	for _, o := range objects {
		if o.Kind != sharedobj.Extension && o.Kind != ddl.SchemaObject {
			schemas = append(schemas, o.Name().Schema)
		}
	}
	for _, t := range tables.Where(topology.Table.Reference) {
		schemas = append(schemas, t.Name.Schema)
	}
	for _, schema := range slices.Compact(slices.Sorted(slices.Values(schemas))) {
		denied, err := sharedobj.CheckSchema(ctx, conn.Q, conn.Node.Name, schema)
		if err != nil {
			return nil, err
		}
		problems = append(problems, denied...)
	}
	return problems, nil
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
