package change

import (
	"context"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// define runs a statement that changes the coordinator's catalog and no shard.
// Workers follow whatever it does to a shared object.
func (op *operation) define(ctx context.Context) error {
	if err := op.screenLocal(ctx, op.Statement); err != nil {
		return err
	}
	if cmd, ok := op.Command.(script.Definition); ok && cmd.View.Name != "" {
		if _, err := op.screenCalls(ctx, op.Functions, screened{}); err != nil {
			return err
		}
	}
	if err := op.remember(ctx); err != nil {
		return err
	}
	if err := op.claimObjects(ctx); err != nil {
		return err
	}
	if op.rehearsal && !op.harmless() {
		op.unseen = definitions
		return nil
	}
	managed, _ := op.sort(op.Targets)
	if err := op.runLocal(ctx, !op.Confined || len(managed) > 0); err != nil {
		return err
	}
	op.out.rehearsed = true
	for _, name := range op.Targets {
		if before := op.names[name]; before.oid == 0 && op.rehearsal {
			after, err := op.resolve(ctx, name)
			if err != nil {
				return err
			}
			op.created[after.oid] = after.oid != 0
		}
	}
	return nil
}

// harmless reports whether a rehearsal can run the statement without touching anything that the application uses.
func (op *operation) harmless() bool {
	for _, r := range op.names {
		if r.managed() || r.oid != 0 && !op.created[r.oid] {
			return false
		}
	}
	return op.Confined
}

// runLocal runs the statement as written. An opaque one may do anything, so the routers are compared around it.
func (op *operation) runLocal(ctx context.Context, opaque bool) error {
	run := func() error {
		return op.asScript(ctx, func() error { return op.send(ctx, op.Render(script.Substitution{})) })
	}
	if query, ok := op.Command.(script.Query); ok && !opaque && query.Creates.Name == "" {
		return run()
	}
	var before shapes
	var err error
	if opaque {
		if before, err = op.shapes(ctx); err != nil {
			return err
		}
	}
	if err := run(); err != nil {
		return err
	}
	op.forget()
	if opaque {
		if err := op.compareShapes(ctx, before); err != nil {
			return err
		}
	}
	return op.share(ctx, nil)
}

// screenLocal refuses a statement that PostgreSQL would take on a router, where it would not do what it says.
func (op *operation) screenLocal(ctx context.Context, st script.Statement) error {
	suspects := st.References
	switch cmd := st.Command.(type) {
	case script.Hook:
		if err := op.screenQuirks(ctx, st, misreads(false)); err != nil {
			return err
		}
		suspects = st.Targets
	case script.Policy:
		suspects = st.Targets
	case script.Publish:
		published, err := op.published(ctx, cmd)
		if err != nil {
			return err
		}
		suspects = slices.Concat(st.Relations, published)
	case script.Definition:
		if cmd.View.Name != "" || cmd.Routine.Name != "" {
			return op.screenQuirks(ctx, st, misreads(true))
		}
	}
	for _, name := range suspects {
		r, err := op.resolve(ctx, name)
		if err != nil {
			return err
		}
		switch cmd := st.Command.(type) {
		case script.Policy:
			if r.managed() {
				return rowSecurity(r.name)
			}
		case script.Hook:
			if r.sharded() && cmd.Demanding {
				return refusef("unsupported", "%s is distributed, and can have neither a constraint trigger nor one with transition tables.", r.name)
			}
			if err := op.screenCascades(ctx, r.table, catalog.Event(cmd.Events)); err != nil {
				return err
			}
		case script.Publish:
			if r.sharded() {
				return refusef("unsupported", "the rows of %s change on the workers, so a publication on the coordinator would carry none of them. "+
					"Publish the other tables by name.", r.name)
			}
		default:
			if r.sharded() {
				return refusef("foreign_key", "a local table cannot refer to distributed table %s. Create it without the foreign key, "+
					"distribute it together with %[1]s, and then add the foreign key.", r.name)
			}
		}
	}
	return nil
}

// published returns the distributed and reference tables that a publication covers without naming them.
func (op *operation) published(ctx context.Context, cmd script.Publish) ([]sqltext.Name, error) {
	path, err := op.schemasFor(ctx, sqltext.Name{})
	if err != nil {
		return nil, err
	}
	schemas := cmd.Schemas
	if slices.Contains(schemas, "") && len(path) > 0 {
		schemas = slices.Concat(schemas, path[:1])
	}
	var names []sqltext.Name
	for _, t := range op.tables {
		if cmd.All || slices.Contains(schemas, t.Name.Schema) {
			names = append(names, t.Name)
		}
	}
	return names, nil
}

// remember notes what later statements must know of this one, though a rehearsal may not run it.
func (op *operation) remember(ctx context.Context) error {
	switch cmd := op.Command.(type) {
	case script.Notify:
		op.out.reach = unprepared
	case script.Definition:
		if name := cmd.Routine.Name; name != "" && op.rehearsal && !op.harmless() {
			op.unmade[name] = append(op.unmade[name], routine{volatile: cmd.Routine.Volatile, relations: op.Relations, callees: op.Functions})
			op.learned = nothingLearned()
		}
		if cmd.View.Name != "" {
			linked, err := op.behind(ctx, op.Relations...)
			op.linked[cmd.View.Name] = linked
			return err
		}
	}
	return nil
}

// claimObjects looks for shared objects among those that the statement changes.
func (op *operation) claimObjects(ctx context.Context) error {
	if len(op.Objects) == 0 {
		return nil
	}
	shared, err := op.q.ListSharedObjects(ctx)
	for _, object := range shared {
		name, _, _ := strings.Cut(object.Identity, "(")
		if !slices.ContainsFunc(op.Objects, func(bare string) bool { return strings.HasSuffix("."+name, "."+sqltext.Ident(bare)) }) {
			continue
		}
		op.out.place, op.out.reach = OnWorkers, max(op.out.reach, lanes)
		op.out.exclusive = append(op.out.exclusive, jobs.SharedObjectsClaim)
		if op.Cascade && object.Kind != "schema" {
			op.warn(HazardDataLoss, "", "drops whatever uses %s %s, columns of distributed tables included.", object.Kind, object.Identity)
		}
	}
	return err
}
