package sharedobj

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// dependencyWalk collects objects, each after all that it depends on.
type dependencyWalk struct {
	q     *queries.Queries
	seen  map[address]bool
	order []Object
}

func newWalk(q *queries.Queries) *dependencyWalk {
	return &dependencyWalk{q: q, seen: map[address]bool{}}
}

// Needed returns the objects that shards of the given tables need, each after all that it depends on. It returns a refusal if one of them cannot
// be copied.
func Needed(ctx context.Context, q *queries.Queries, tables ...uint32) ([]Object, error) {
	tables, err := withDependencies(ctx, q, tables)
	if err != nil {
		return nil, err
	}
	w, v := newWalk(q), verdict.New()
	err = cmp.Or(v.Absorb(w.tables(ctx, tables)), v.Absorb(refuseTableReaders(ctx, q, tables)))
	return w.order, cmp.Or(err, verdict.Refuse(v.Problems...))
}

// withDependencies leaves out the tables that use only what PostgreSQL has built in.
func withDependencies(ctx context.Context, q *queries.Queries, tables []uint32) ([]uint32, error) {
	var dependent []uint32
	for _, oid := range tables {
		needs, err := q.HasNeeds(ctx, oid)
		if err != nil {
			return nil, fmt.Errorf("look for a table's dependencies: %w", err)
		}
		if needs {
			dependent = append(dependent, oid)
		}
	}
	return dependent, nil
}

// refuseTableReaders refuses a function that shards would call, and whose body names a table that they do not have.
func refuseTableReaders(ctx context.Context, q *queries.Queries, tables []uint32) error {
	var problems []verdict.Problem
	for _, oid := range tables {
		functions, err := q.ListShardFunctions(ctx, oid)
		if err != nil {
			return fmt.Errorf("list the functions that shards call: %w", err)
		}
		for _, function := range functions {
			relations, err := MentionedRelations(ctx, q, function.Body)
			if err != nil {
				return err
			}
			for _, name := range relations {
				if name.Schema != "pg_catalog" && !strings.HasPrefix(name.Name, "pg_") {
					problems = append(problems, verdict.Problemf("shared_object", "A check, index or generated column calls %s, which reads %s. "+
						"On a worker it could not. Use a foreign key or a trigger instead.", function.Identity, name))
				}
			}
		}
	}
	return verdict.Refuse(problems...)
}

// MentionedRelations returns the relations that a function's body names and that exist.
func MentionedRelations(ctx context.Context, q *queries.Queries, body string) ([]sqltext.Name, error) {
	var relations []sqltext.Name
	for _, name := range script.Mentions(body) {
		found, err := q.RelationExists(ctx, queries.RelationExistsParams{Schema: name.Schema, Name: name.Name})
		if err != nil {
			return nil, fmt.Errorf("look up %s: %w", name, err)
		}
		if found {
			relations = append(relations, name)
		}
	}
	return relations, nil
}

// Recorded returns the objects that every worker has, each after all that it needs.
func Recorded(ctx context.Context, q *queries.Queries) ([]Object, error) {
	known, err := readRecorded(ctx, q)
	if err != nil {
		return nil, err
	}
	w := newWalk(q)
	for _, o := range byAge(known) {
		if err := w.add(ctx, o); err != nil {
			return nil, err
		}
	}
	return w.order, nil
}

// Copy returns the statements that create, on a worker, those of the objects that it lacks.
func Copy(objects []Object) []string {
	statements := make([]string, len(objects))
	for i, o := range objects {
		statements[i] = o.CreateCopy()
	}
	return statements
}

// CopySchema returns the statement that gives a worker one of the application's schemas, if it lacks it.
func CopySchema(name string) string { return schemaNamed(name).CreateCopy() }

func schemaNamed(name string) Object {
	schema := named(0, 0, "", name)
	schema.Kind = ddl.SchemaObject
	return schema
}

// Remove returns the statements that drop what Copy created.
func Remove(objects []Object) []string {
	var statements []string
	for _, o := range slices.Backward(objects) {
		statements = append(statements, o.DropCopy())
	}
	return statements
}

func (w *dependencyWalk) tables(ctx context.Context, tables []uint32) error {
	v := verdict.New()
	for _, oid := range tables {
		if err := v.Absorb(w.addDependencies(ctx, address{"pg_class", oid})); err != nil {
			return err
		}
	}
	return verdict.Refuse(v.Problems...)
}

func (w *dependencyWalk) add(ctx context.Context, o Object) error {
	if w.seen[o.address()] {
		return nil
	}
	w.seen[o.address()] = true
	if err := w.addDependencies(ctx, o.address()); err != nil {
		delete(w.seen, o.address())
		return err
	}
	w.order = append(w.order, o)
	return nil
}

func (w *dependencyWalk) addDependencies(ctx context.Context, of address) error {
	needs, err := w.q.ListNeeds(ctx, queries.ListNeedsParams{Catalog: of.catalog, OID: of.oid})
	if err != nil {
		return fmt.Errorf("list dependencies: %w", err)
	}
	needs = slices.DeleteFunc(needs, func(n queries.ListNeedsRow) bool { return w.seen[address{n.Catalog, n.OID}] })
	addresses := make([]address, len(needs))
	for i, need := range needs {
		addresses[i] = address{need.Catalog, need.OID}
	}
	found, err := describe(ctx, w.q, addresses)
	if err != nil {
		return err
	}
	v := verdict.New()
	for i, need := range needs {
		err := verdict.Problemf("shared_object", "Shards would need %s, which cannot be copied to workers: only enum, domain, "+
			"composite and range types, collations, extensions, and functions that name no table can.", need.Description).Err()
		if o, shared := found[addresses[i]]; shared && o.copyable() {
			err = w.add(ctx, o)
		}
		if _, refused := errors.AsType[*verdict.RefusedError](err); refused && need.Guessed {
			continue
		}
		if err := v.Absorb(err); err != nil {
			return err
		}
	}
	return verdict.Refuse(v.Problems...)
}
