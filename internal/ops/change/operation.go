package change

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// operation is the state of one statement while a session rehearses or runs it.
type operation struct {
	*session
	script.Statement
	out effect
	// names holds what each of the statement's names meant before it ran.
	names map[sqltext.Name]relation
	// upcoming holds the foreign keys that have been taken out of the statement, and are added after the rest of it.
	upcoming []foreignKey
	// asWritten says that the statement's foreign keys have been adapted already.
	asWritten bool
}

// apply runs the coordinator's part of a statement: on the templates, and then on the routers. Nothing reaches a worker until the caller
// runs the effect's tasks.
func (s *session) apply(ctx context.Context, st script.Statement) (effect, error) {
	op := s.operation(st)
	work := func() error {
		if err := op.resolveNames(ctx); err != nil {
			return err
		}
		if err := op.checkClientPrivileges(ctx); err != nil {
			return err
		}
		if s.rehearsal {
			if err := op.trackOwners(ctx); err != nil {
				return err
			}
		}
		if s.strict {
			if err := op.warnOfIndirectLoss(ctx); err != nil {
				return err
			}
		}
		if err := op.track(ctx, st, op.cursors); err != nil {
			return err
		}
		if err := op.dispatch(ctx); err != nil {
			return err
		}
		return op.finish(ctx)
	}
	var err error
	if _, queries := st.Command.(script.Query); s.rehearsal && !queries {
		err = s.inSavepoint(ctx, work)
	} else {
		err = work()
	}
	if s.strict && err != nil {
		op.out.possibleHazards = op.possibleCosts()
	}
	return op.out, atStatement(st, err)
}

func (s *session) operation(st script.Statement) *operation {
	return &operation{session: s, Statement: st, out: effect{place: OnCoordinator}, names: map[sqltext.Name]relation{}}
}

// track records a statement's effect on cursors, triggers and local tables. The statement is the operation's own, or one in a body that
// it runs.
func (op *operation) track(ctx context.Context, st script.Statement, open cursors) error {
	open.track(st)
	if err := op.trackTriggers(ctx, st); err != nil {
		return err
	}
	return op.trackLocalTables(ctx, st)
}

func (op *operation) dispatch(ctx context.Context) error {
	switch cmd := op.Command.(type) {
	case script.Begin, script.Commit:
		op.out.place = Nowhere
		return nil
	case script.Unsupported:
		return refusef(cmd.Code, "%s", cmd.Reason)
	case script.Setting:
		return op.set(ctx, cmd)
	case script.SetConstraints:
		return op.setConstraints(ctx, cmd)
	case script.AlterTable:
		return op.alterTable(ctx, cmd)
	case script.CreateTable:
		return op.createTable(ctx, cmd)
	case script.CreateIndex:
		return op.createIndex(ctx, cmd)
	case script.Drop:
		return op.drop(ctx, cmd)
	case script.DropSchemas:
		return op.dropSchemas(ctx, cmd)
	case script.Rename:
		return op.rename(ctx, cmd)
	case script.RenameSchema:
		return op.renameSchema(ctx, cmd)
	case script.SetSchema:
		return op.setSchema(ctx, cmd)
	case script.Comment:
		return op.comment(ctx, cmd)
	case script.Truncate:
		return op.truncate(ctx, cmd)
	case script.Maintain:
		return op.maintain(ctx, cmd)
	case script.Standalone:
		op.runStandalone(op.String())
		return nil
	case script.Query:
		return op.query(ctx, cmd)
	case script.Block:
		return op.block(ctx, cmd)
	default:
		return op.runOnCoordinator(ctx)
	}
}

func (op *operation) resolveNames(ctx context.Context) error {
	if op.Temporary != "" {
		op.settings.temporary[op.Temporary] = true
		op.clearCaches()
	}
	for _, name := range slices.Concat(op.Relations, op.Targets) {
		r, err := op.resolve(ctx, name)
		if err != nil {
			return err
		}
		op.names[name] = r
		changed := slices.Contains(op.Targets, name)
		if query, ok := op.Command.(script.Query); ddl.IsHiddenSchema(r.name.Schema) && (changed || ok && slices.Contains(query.Written, name)) {
			return refusef("hidden_schema", "%s is in one of Shardhelm's own schemas, which a script cannot change.", r.name)
		}
		if r.name.Schema == "pg_temp" {
			op.out.txnKind = unpreparedTxn
		}
		if _, query := op.Command.(script.Query); op.routing && changed && r.managed() && !query {
			op.out.txnKind = max(op.out.txnKind, preparedTxn)
		}
		op.claim(r, changed)
	}
	return nil
}

// claim keeps other jobs away from a relation. A local table needs a claim too, since another job may be distributing it.
func (op *operation) claim(r relation, changed bool) {
	var claims []string
	switch {
	case r.managed():
		for _, t := range op.relatives(r.table) {
			claims = append(claims, jobs.TableClaim(t.Name))
		}
	case changed && r.index:
		claims = []string{jobs.TableClaim(r.indexed)}
	case changed:
		claims = []string{jobs.TableClaim(r.name)}
	}
	if changed {
		op.out.exclusive = append(op.out.exclusive, claims...)
	} else {
		op.out.shared = append(op.out.shared, claims...)
	}
}

// finish gives the tasks the settings under which the statement ran.
func (op *operation) finish(ctx context.Context) error {
	if len(op.out.tasks) == 0 && op.out.txnKind != noTxn {
		return nil
	}
	env, err := op.environment(ctx)
	for i := range op.out.tasks {
		op.out.tasks[i].settings = env
	}
	op.out.standalone.settings = env
	return err
}

// clearCaches clears what the session has cached about names, functions and settings.
func (s *session) clearCaches() {
	clear(s.resolved)
	clear(s.functions)
	s.settings.current, s.catalogCache = nil, newCatalogCache()
}

// markChanged declares that the statement changes a table and its partitions on the workers.
func (op *operation) markChanged(ctx context.Context, table topology.Table) error {
	op.out.place, op.out.txnKind = OnShards, max(op.out.txnKind, preparedTxn)
	for _, t := range op.withPartitions(table) {
		if op.out.tables.Get(t.ID).ID == 0 {
			op.out.tables = append(op.out.tables, t)
			op.out.locksPerShard++
		}
	}
	// A worker has one copy of a reference table, so several lanes would wait for each other's locks on it.
	op.out.ordered = op.out.ordered || table.Reference()
	return op.loadGroup(ctx, table)
}

// onShards adds work for each placement of a table. The caller must have passed the table to markChanged.
func (op *operation) onShards(t topology.Table, sql func(index int) []string) {
	if len(op.placements(t)) > 0 && len(sql(0)) > 0 {
		op.out.tasks = append(op.out.tasks, task{target: &target{t, op.placements(t)}, sql: sql})
	}
}

// onWorkers adds work that each worker does once, and that the work on its shards may depend on.
func (op *operation) onWorkers(statements ...string) {
	op.onEachWorker(func(int) []string { return statements })
}

func (op *operation) onEachWorker(sql func(index int) []string) {
	if len(op.workers) > 0 && len(sql(0)) > 0 {
		op.out.tasks, op.out.ordered = append(op.out.tasks, task{target: &target{nodes: op.workers}, sql: sql}), true
	}
}

// runStandalone makes the statement a step of its own, outside any transaction. The statements in local run on the coordinator.
func (op *operation) runStandalone(local ...string) {
	op.out.txnKind, op.out.standalone.local, op.out.standalone.role = noTxn, append(op.out.standalone.local, local...), op.settings.role
}

// send runs the user's text on the coordinator, and throws away any rows.
func (op *operation) send(ctx context.Context, text script.Text) error {
	_, err := op.sendForResult(ctx, text)
	return err
}

func (op *operation) sendForResult(ctx context.Context, text script.Text) (result Result, err error) {
	reader := op.conn.PgConn().Exec(ctx, text.SQL)
	if reader.NextResult() {
		result.HadRows = reader.ResultReader().NextRow()
		tag, _ := reader.ResultReader().Close() // the reader keeps the error
		result.Tag = tag.String()
	}
	return result, atErrorPosition(text, reader.Close())
}
