package sharedobj

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/queries"
)

// LockName names an advisory lock on the coordinator. A transaction must hold it to add or prune copies, unless its job has the claim on shared
// objects to itself.
const LockName = "shared objects"

// Tracker follows the shared objects through one transaction on the coordinator.
type Tracker struct {
	q     *queries.Queries
	known map[address]Object
}

// Changes is what every worker must run, on one lane and in order, to follow the coordinator.
type Changes struct {
	// Before runs before a statement's work on shards, and After runs after it.
	Before, After []string
	// Objects names what is created, changed or dropped.
	Objects []string
}

// Empty reports whether workers have nothing to do.
func (c Changes) Empty() bool { return len(c.Objects) == 0 }

// Track starts from the objects as they are now.
func Track(ctx context.Context, q *queries.Queries) (*Tracker, error) {
	known, err := readRecorded(ctx, q)
	return &Tracker{q: q, known: known}, err
}

func readRecorded(ctx context.Context, q *queries.Queries) (map[address]Object, error) {
	rows, err := q.ListSharedObjects(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the shared objects: %w", err)
	}
	addresses := make([]address, len(rows))
	for i, row := range rows {
		addresses[i] = address{catalogs[ddl.ObjectKind(row.Kind)], row.OID}
	}
	return describe(ctx, q, addresses)
}

// byAge orders objects by age, which mostly puts each after what it needs.
func byAge(objects map[address]Object) []Object {
	return slices.SortedFunc(maps.Values(objects), func(a, b Object) int { return cmp.Compare(a.oid, b.oid) })
}

// Follow returns what workers must run to match all changes since the last call, and to get what the given templates now need. It updates the
// metadata accordingly. With cascade, dropping a copy also drops the columns and indexes that use it.
func (t *Tracker) Follow(ctx context.Context, templates []uint32, cascade bool) (Changes, error) {
	now, err := describe(ctx, t.q, slices.Collect(maps.Keys(t.known)))
	if err != nil {
		return Changes{}, err
	}
	w := newWalk(t.q)
	for a := range now {
		w.seen[a] = true
	}
	var c Changes
	var gone, recorded []Object
	var renames, alterations []string
	for _, former := range byAge(t.known) {
		o, exists := now[former.address()]
		if !exists {
			c.After, c.Objects = append(former.Drop(cascade), c.After...), append(c.Objects, former.String())
			gone = append(gone, former)
			continue
		}
		rename, alter := o.Rename(former.Object), o.Alter(former.Object)
		if len(rename)+len(alter) == 0 {
			continue
		}
		renames, alterations, c.Objects = append(renames, rename...), append(alterations, alter...), append(c.Objects, o.String())
		gone, recorded = append(gone, former), append(recorded, o)
		if err := w.addDependencies(ctx, o.address()); err != nil {
			return Changes{}, err
		}
	}
	if templates, err = withDependencies(ctx, t.q, templates); err != nil {
		return Changes{}, err
	}
	if err := cmp.Or(w.tables(ctx, templates), refuseTableReaders(ctx, t.q, templates)); err != nil {
		return Changes{}, err
	}
	var schemas, others []Object
	for _, o := range w.order {
		if o.Kind == ddl.SchemaObject {
			schemas = append(schemas, o)
		} else {
			others = append(others, o)
		}
		now[o.address()], c.Objects = o, append(c.Objects, o.String())
	}
	// An object may move into a new schema, and a new object may take the name that it gave up.
	c.Before = slices.Concat(Copy(schemas), renames, Copy(others), alterations)
	t.known = now
	return c, record(ctx, t.q, gone, append(recorded, w.order...))
}

// ShareSchema returns the statements that give workers one of the application's schemas, and records it.
func (t *Tracker) ShareSchema(ctx context.Context, name string) ([]string, error) {
	schema := schemaNamed(name)
	oid, err := t.q.FindObject(ctx, queries.FindObjectParams{Kind: string(ddl.SchemaObject), Identity: schema.Identity})
	if err != nil {
		return nil, err
	}
	schema.oid = oid
	t.known[schema.address()] = schema
	return Copy([]Object{schema}), record(ctx, t.q, nil, []Object{schema})
}

// Prune forgets the objects that no template needs any more, and returns the
// statements that remove their copies from a worker. The named schemas are kept.
func Prune(ctx context.Context, q *queries.Queries, keepSchemas []string) ([]string, error) {
	recorded, err := Recorded(ctx, q)
	if err != nil || len(recorded) == 0 {
		return nil, err
	}
	templates, err := q.ListTemplates(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the templates: %w", err)
	}
	w := newWalk(q)
	if err := w.tables(ctx, templates); err != nil {
		return nil, err
	}
	unused := slices.DeleteFunc(recorded, func(o Object) bool {
		return w.seen[o.address()] || o.Kind == ddl.SchemaObject && slices.Contains(keepSchemas, o.Qualified.Name)
	})
	return Remove(unused), record(ctx, q, unused, nil)
}

func record(ctx context.Context, q *queries.Queries, gone, present []Object) error {
	for _, o := range gone {
		if err := q.ForgetSharedObject(ctx, queries.ForgetSharedObjectParams{Kind: string(o.Kind), Identity: o.Identity}); err != nil {
			return fmt.Errorf("forget a shared object: %w", err)
		}
	}
	for _, o := range present {
		if err := q.RecordSharedObject(ctx, queries.RecordSharedObjectParams{Kind: string(o.Kind), Identity: o.Identity}); err != nil {
			return fmt.Errorf("record a shared object: %w", err)
		}
	}
	if slices.ContainsFunc(slices.Concat(gone, present), func(o Object) bool { return o.Kind == Extension }) {
		return q.ShipExtensions(ctx)
	}
	return nil
}
