package sharedobj

import (
	"context"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// Misread is a worker's copy of an object that was made without some schema on the search path, and so means something else.
type Misread struct {
	Object Object
	// Repair makes the copy mean what the object does.
	Repair []string
}

// FindMisread returns those of a worker's copies that compare values in another way than the coordinator's objects.
func FindMisread(ctx context.Context, worker *queries.Queries, objects []Object) ([]Misread, error) {
	var found []Misread
	for _, o := range objects {
		if o.Kind != Function && o.form != domain {
			continue
		}
		oid, err := worker.FindObject(ctx, queries.FindObjectParams{Kind: string(o.Kind), Identity: o.Identity})
		if err != nil {
			return nil, err
		}
		at := address{catalogs[o.Kind], oid}
		described, err := describe(ctx, worker, []address{at})
		if err != nil {
			return nil, err
		}
		if there, exists := described[at]; exists {
			if repair := o.correct(there, objects); len(repair) > 0 {
				found = append(found, Misread{Object: o, Repair: repair})
			}
		}
	}
	return found, nil
}

// correct returns the statements that correct a copy of the object, beside which the worker has the other objects.
func (o Object) correct(copied Object, beside []Object) []string {
	wrong := slices.DeleteFunc(slices.Clone(copied.asText), func(name string) bool { return slices.Contains(o.asText, name) })
	if o.Kind == Function {
		lacksSchema := o.bodyPath != "" && copied.ownPath != "" && slices.ContainsFunc(beside, func(other Object) bool {
			return other.Kind == Extension && other.name.Schema != "pg_catalog" &&
				!slices.Contains(strings.Split(copied.ownPath, ", "), sqltext.Ident(other.name.Schema))
		})
		if len(wrong) == 0 && !lacksSchema {
			return nil
		}
		return append([]string{"SET LOCAL check_function_bodies = off"}, o.create()...)
	}
	var statements []string
	for _, p := range o.parts {
		if alter, name := "ALTER DOMAIN "+o.Identity, sqltext.Ident(p.name); slices.Contains(wrong, p.name) {
			statements = append(statements, alter+" DROP CONSTRAINT "+name)
			statements = append(statements, sqltext.WithSearchPath(o.searchPath, alter+" ADD CONSTRAINT "+name+" "+p.body)...)
		}
	}
	return statements
}
