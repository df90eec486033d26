package sharedobj

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// Check returns what keeps a worker from having the objects: a different one of
// the same name, or the lack of a right to create one.
func Check(ctx context.Context, worker *queries.Queries, workerName string, objects []Object) ([]verdict.Problem, error) {
	var problems []verdict.Problem
	for _, o := range objects {
		found, err := o.checkOn(ctx, worker, workerName)
		if err != nil {
			return nil, err
		}
		for _, p := range found {
			if !slices.Contains(problems, p) {
				problems = append(problems, p)
			}
		}
	}
	return problems, nil
}

func (o Object) checkOn(ctx context.Context, q *queries.Queries, node string) ([]verdict.Problem, error) {
	oid, err := q.FindObject(ctx, queries.FindObjectParams{Kind: string(o.Kind), Identity: o.Identity})
	switch {
	case err != nil || o.Kind == Schema:
		return nil, err
	case oid != 0:
		there := address{catalogs[o.Kind], oid}
		found, err := describe(ctx, q, []address{there})
		if err != nil || o.sameAs(found[there]) {
			return nil, err
		}
		return []verdict.Problem{verdict.Problemf("shared_object",
			"%s has its own %s, which differs from the coordinator's. Drop or rename it there, "+
				"unless the Drift page offers a repair.", node, o)}, nil
	case o.Kind != Extension:
		return CheckSchema(ctx, q, node, o.name.Schema)
	}
	can, err := q.CanCreateExtension(ctx, o.name.Name)
	switch {
	case err != nil || can.Allowed:
		return nil, err
	case !can.Available:
		return []verdict.Problem{verdict.Problemf("shared_object", "Shards need %s, which the server of %s does not have. Install its package there.", o, node)}, nil
	}
	return []verdict.Problem{verdict.Problemf("shared_object",
		"Shards need %s, which only a superuser may create. Create it on %s.", o, node).WithAdminFix(o.create()[0] + ";")}, nil
}

// CheckSchema returns a problem if the console may not create objects in a worker's schema.
func CheckSchema(ctx context.Context, worker *queries.Queries, workerName, schema string) ([]verdict.Problem, error) {
	if allowed, err := worker.CanCreateIn(ctx, schema); err != nil || allowed {
		return nil, err
	}
	server, err := worker.DescribeServer(ctx)
	return []verdict.Problem{verdict.Problemf("privilege",
		"Objects must be copied into schema %s of %s, where the console's role may not create any.", sqltext.Ident(schema), workerName,
	).WithAdminFix("GRANT CREATE ON SCHEMA " + sqltext.Ident(schema) + " TO " + sqltext.Ident(server.Role) + ";")}, err
}
