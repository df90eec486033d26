package sharedobj

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// walk collects objects, each after all that it needs.
type walk struct {
	q     *queries.Queries
	seen  map[address]bool
	order []Object
}

func newWalk(q *queries.Queries) *walk { return &walk{q: q, seen: map[address]bool{}} }

// Needed returns the objects that shards of the given tables need, each after
// all that it needs itself. One that cannot be copied is a refusal.
func Needed(ctx context.Context, q *queries.Queries, tables ...uint32) ([]Object, error) {
	tables, err := withNeeds(ctx, q, tables)
	if err != nil {
		return nil, err
	}
	w, v := newWalk(q), verdict.New()
	err = cmp.Or(v.Absorb(w.tables(ctx, tables)), v.Absorb(refuseReaders(ctx, q, tables)))
	return w.order, cmp.Or(err, verdict.Refuse(v.Problems...))
}

// withNeeds leaves out the tables that are made of nothing but what PostgreSQL has built in.
func withNeeds(ctx context.Context, q *queries.Queries, tables []uint32) ([]uint32, error) {
	var needy []uint32
	for _, oid := range tables {
		needs, err := q.HasNeeds(ctx, oid)
		if err != nil {
			return nil, err
		}
		if needs {
			needy = append(needy, oid)
		}
	}
	return needy, nil
}

// refuseReaders refuses a function that shards would call, and whose body names a table that they do not have.
func refuseReaders(ctx context.Context, q *queries.Queries, tables []uint32) error {
	var problems []verdict.Problem
	for _, oid := range tables {
		functions, err := q.ListShardFunctions(ctx, oid)
		if err != nil {
			return err
		}
		for _, function := range functions {
			for _, name := range script.Mentions(function.Body) {
				found, err := q.RelationExists(ctx, queries.RelationExistsParams{Schema: name.Schema, Name: name.Name})
				if err != nil {
					return err
				}
				if found && name.Schema != "pg_catalog" && !strings.HasPrefix(name.Name, "pg_") {
					problems = append(problems, verdict.Problemf("shared_object", "A check, index or generated column calls %s, which reads %s. "+
						"On a worker it could not. Use a foreign key or a trigger instead.", function.Identity, name))
				}
			}
		}
	}
	return verdict.Refuse(problems...)
}

// Recorded returns the objects that every worker has, each after all that it needs.
func Recorded(ctx context.Context, q *queries.Queries) ([]Object, error) {
	known, err := load(ctx, q)
	if err != nil {
		return nil, err
	}
	w := newWalk(q)
	for _, o := range sorted(known) {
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
		statements[i] = o.makeCopy()
	}
	return statements
}

// CopySchema returns the statement that gives a worker one of the application's schemas, if it lacks it.
func CopySchema(name string) string {
	schema := named(0, 0, "", name)
	schema.Kind = Schema
	return schema.makeCopy()
}

// Remove returns the statements that take back what Copy created.
func Remove(objects []Object) []string {
	var statements []string
	for _, o := range slices.Backward(objects) {
		statements = append(statements, o.dropCopy())
	}
	return statements
}

func (w *walk) tables(ctx context.Context, tables []uint32) error {
	v := verdict.New()
	for _, oid := range tables {
		if err := v.Absorb(w.needsOf(ctx, address{"pg_class", oid})); err != nil {
			return err
		}
	}
	return verdict.Refuse(v.Problems...)
}

func (w *walk) add(ctx context.Context, o Object) error {
	if w.seen[o.address()] {
		return nil
	}
	w.seen[o.address()] = true
	if err := w.needsOf(ctx, o.address()); err != nil {
		delete(w.seen, o.address())
		return err
	}
	w.order = append(w.order, o)
	return nil
}

func (w *walk) needsOf(ctx context.Context, of address) error {
	needs, err := w.q.ListNeeds(ctx, queries.ListNeedsParams{Catalog: of.catalog, OID: of.oid})
	if err != nil {
		return err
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
