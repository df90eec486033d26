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

// runOnCoordinator runs a statement that changes the coordinator's catalog and no shard.
// Workers follow whatever it does to a shared object.
func (op *operation) runOnCoordinator(ctx context.Context) error {
	if err := op.checkLocal(ctx, op.Statement); err != nil {
		return err
	}
	if cmd, ok := op.Command.(script.Definition); ok && cmd.View.Name != "" {
		if _, err := op.checkCalls(ctx, op.Functions, checkedFunctions{}); err != nil {
			return err
		}
	}
	if err := op.noteDefinition(ctx); err != nil {
		return err
	}
	if err := op.claimObjects(ctx); err != nil {
		return err
	}
	if op.rehearsal && !op.safeToRehearse() {
		op.skipped = skippedAnything
		op.noteSkipped()
		return nil
	}
	managed, _ := op.splitManaged(op.Targets)
	if err := op.runLocal(ctx, !op.LocksOnlyNamed || len(managed) > 0); err != nil {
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

// safeToRehearse reports whether a rehearsal can run the statement without touching anything that the application uses.
func (op *operation) safeToRehearse() bool {
	for _, r := range op.names {
		if r.managed() || r.oid != 0 && !op.created[r.oid] || len(op.locals.get(r).skipped) > 0 {
			return false
		}
	}
	return op.LocksOnlyNamed
}

// runLocal runs the statement as written. An opaque statement may do anything, so the routers' definitions are compared before and after
// it.
func (op *operation) runLocal(ctx context.Context, opaque bool) error {
	run := func() error {
		return op.asScriptRole(ctx, func() (err error) {
			op.out.result, err = op.sendForResult(ctx, op.Render(script.Substitution{}))
			return err
		})
	}
	if query, ok := op.Command.(script.Query); ok && !opaque && query.Creates.Name == "" {
		return run()
	}
	var before partVersions
	var err error
	if opaque {
		if before, err = op.partVersions(ctx); err != nil {
			return err
		}
	}
	if err := run(); err != nil {
		return err
	}
	op.clearCaches()
	if opaque {
		if err := op.checkRoutersUnchanged(ctx, before); err != nil {
			return err
		}
	}
	return op.syncSharedObjects(ctx, nil)
}

// checkLocal refuses a statement that PostgreSQL would take on a router, where it would not do what it says.
func (op *operation) checkLocal(ctx context.Context, st script.Statement) error {
	suspects := st.References
	switch cmd := st.Command.(type) {
	case script.CreateTrigger:
		if err := op.checkQuirks(ctx, st, refusedInReads(false)); err != nil {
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
			return op.checkQuirks(ctx, st, refusedInReads(true))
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
				return rowSecurityRefusal(r.name)
			}
		case script.CreateTrigger:
			if r.sharded() && cmd.ConstraintOrTransition {
				return refusef("unsupported", "%s is distributed, and can have neither a constraint trigger nor one with transition tables.", r.name)
			}
			if err := op.checkCascades(ctx, r.table, catalog.Event(cmd.Events)); err != nil {
				return err
			}
		case script.Publish:
			if r.sharded() {
				return refusef("unsupported", "the rows of %s change on the workers, so a publication on the coordinator would carry none of them. "+
					"Publish the other tables by name.", r.name)
			}
		default:
			if r.sharded() {
				return refusef("foreign_key", "a local table cannot refer to distributed table %s. "+
					"Add the foreign key in a CREATE TABLE or an ALTER TABLE of the script's own, which distributes the table too.", r.name)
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

// noteDefinition records what later statements must know about this one, since a rehearsal may skip it.
func (op *operation) noteDefinition(ctx context.Context) error {
	switch cmd := op.Command.(type) {
	case script.Notify:
		op.out.txnKind = unpreparedTxn
	case script.Definition:
		if name := cmd.Routine.Name; name != "" && op.rehearsal && !op.safeToRehearse() {
			op.skippedFunctions[name] = append(op.skippedFunctions[name], routine{volatile: cmd.Routine.Volatile, relations: op.Relations, callees: op.Functions})
			op.catalogCache = newCatalogCache()
		}
		if cmd.View.Name != "" {
			linked, err := op.distributedTablesOf(ctx, op.Relations...)
			op.linked[cmd.View.Name] = linked
			return err
		}
	}
	return nil
}

// claimObjects claims the shared objects for the job if the statement changes one, and marks the statement as running on workers too.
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
		op.out.place, op.out.txnKind = OnWorkers, max(op.out.txnKind, preparedTxn)
		op.out.exclusive = append(op.out.exclusive, jobs.SharedObjectsClaim)
		if op.Cascade && object.Kind != "schema" {
			op.warn(HazardDataLoss, "drops whatever uses %s %s, columns of distributed tables included.", object.Kind, object.Identity)
		}
	}
	return err
}
