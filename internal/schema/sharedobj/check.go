package sharedobj

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/ddl"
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
			return nil, fmt.Errorf("look for %s on %s: %w", o, workerName, err)
		}
		for _, p := range found {
			if !slices.Contains(problems, p) {
				problems = append(problems, p)
			}
		}
	}
	return problems, nil
}

// findOn returns the object of the same kind and name that another node has, if any.
func (o Object) findOn(ctx context.Context, q *queries.Queries) (Object, bool, error) {
	oid, err := q.FindObject(ctx, queries.FindObjectParams{Kind: string(o.Kind), Identity: o.Identity})
	if err != nil || oid == 0 {
		return Object{}, false, err
	}
	at := address{catalogs[o.Kind], oid}
	found, err := describe(ctx, q, []address{at})
	return found[at], true, err
}

func (o Object) checkOn(ctx context.Context, q *queries.Queries, node string) ([]verdict.Problem, error) {
	switch existing, found, err := o.findOn(ctx, q); {
	case err != nil || o.Kind == ddl.SchemaObject || found && o.sameAs(existing):
		return nil, err
	case found:
		return []verdict.Problem{verdict.Problemf("shared_object",
			"%s has its own %s, which differs from the coordinator's. Drop or rename it there, "+
				"unless the Drift page offers a repair.", node, o)}, nil
	case o.Kind != Extension:
		return CheckSchema(ctx, q, node, o.Qualified.Schema)
	}
	can, err := q.CanCreateExtension(ctx, o.Qualified.Name)
	switch {
	case err != nil || can.Allowed:
		return nil, err
	case !can.Available:
		return []verdict.Problem{verdict.Problemf("shared_object", "Shards need %s, which the server of %s does not have. Install its package there.", o, node)}, nil
	}
	return []verdict.Problem{verdict.Problemf("shared_object",
		"Shards need %s, which only a superuser may create. Create it on %s.", o, node).WithAdminFix(o.Create()[0] + ";")}, nil
}

// CheckSchema returns a problem if the console may not create objects in a worker's schema.
func CheckSchema(ctx context.Context, worker *queries.Queries, workerName, schema string) ([]verdict.Problem, error) {
	if allowed, err := worker.CanCreateIn(ctx, schema); err != nil || allowed {
		return nil, err
	}
	server, err := worker.DescribeServer(ctx)
	return []verdict.Problem{verdict.Problemf("privilege",
		"Objects must be copied into schema %s of %s, where the console's role may not create any.", sqltext.Ident(schema), workerName,
	).WithAdminFix(ddl.AllowCreateIn(schema, server.Role) + ";")}, err
}

// Drift is a worker's copy that is missing, or is not as the coordinator's object is.
type Drift struct {
	Object Object
	// Want and Have are the two definitions. Have is empty for a copy that is missing.
	Want, Have string
	// Repair is empty for a type, since making one anew would drop the columns that have it.
	Repair []string
}

// FindDrift compares a worker's copies with the coordinator's objects.
func FindDrift(ctx context.Context, worker *queries.Queries, objects []Object) (found []Drift, err error) {
	for _, o := range objects {
		copied, exists, err := o.findOn(ctx, worker)
		if err != nil {
			return nil, fmt.Errorf("look for %s: %w", o, err)
		}
		d := Drift{Object: o, Want: strings.Join(o.Definition(), ";\n")}
		if !exists {
			d.Repair = Copy([]Object{o})
			found = append(found, d)
			continue
		}
		// FindFaultyCopies reports a copy that only compares values in another way.
		if copied.asText = o.asText; o.Kind == ddl.SchemaObject || o.sameAs(copied) {
			continue
		}
		if d.Have = strings.Join(copied.Definition(), ";\n"); o.Kind == ddl.FunctionObject {
			d.Repair = o.ReplaceFunction()
		}
		found = append(found, d)
	}
	return found, nil
}

// FaultyCopy is a worker's copy of an object that was made without some schema on the search path, and so means something else.
type FaultyCopy struct {
	Object Object
	// Repair makes the copy mean what the object does.
	Repair []string
}

// FindFaultyCopies returns those of a worker's copies that compare values in another way than the coordinator's objects.
func FindFaultyCopies(ctx context.Context, worker *queries.Queries, objects []Object) ([]FaultyCopy, error) {
	var found []FaultyCopy
	for _, o := range objects {
		if o.Kind != ddl.FunctionObject && o.Form != ddl.DomainType {
			continue
		}
		copied, _, err := o.findOn(ctx, worker)
		if err != nil {
			return nil, err
		}
		if repair := o.repairSQL(copied, objects); len(repair) > 0 {
			found = append(found, FaultyCopy{Object: o, Repair: repair})
		}
	}
	return found, nil
}

// repairSQL returns the statements that correct a worker's copy of the object. beside holds the other objects that the worker has.
func (o Object) repairSQL(copied Object, beside []Object) []string {
	wrong := slices.DeleteFunc(slices.Clone(copied.asText), func(name string) bool { return slices.Contains(o.asText, name) })
	if o.Kind == ddl.FunctionObject {
		lacksSchema := o.BodyPath != "" && copied.ownPath != "" && slices.ContainsFunc(beside, func(other Object) bool {
			return other.Kind == Extension && other.Qualified.Schema != "pg_catalog" &&
				!slices.Contains(strings.Split(copied.ownPath, ", "), sqltext.Ident(other.Qualified.Schema))
		})
		if len(wrong) == 0 && !lacksSchema {
			return nil
		}
		return o.ReplaceFunction()
	}
	var statements []string
	for _, p := range o.Parts {
		if slices.Contains(wrong, p.Name) {
			statements = append(statements, o.RecreateConstraint(p)...)
		}
	}
	return statements
}
