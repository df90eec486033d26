package change

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

func (s *session) readTemplates(ctx context.Context, tables topology.Tables) (ddl.Family, error) {
	return catalog.WithStandardSettings(ctx, s.q, func() (ddl.Family, error) {
		f := make(ddl.Family, len(tables))
		for i, t := range tables {
			def, err := catalog.Read(ctx, s.q, s.templates[t.ID].OID)
			if err != nil {
				return nil, fmt.Errorf("read the template of %s: %w", t.Name, err)
			}
			f[i] = ddl.Member{Table: t, Def: def}
		}
		return f, nil
	})
}

func (s *session) templateOIDs(tables topology.Tables) (oids []uint32) {
	for _, t := range tables {
		oids = append(oids, s.templates[t.ID].OID)
	}
	return oids
}

// withTemplates returns the tables that have the given templates.
func (s *session) withTemplates(oids []uint32) topology.Tables {
	return s.tables.Where(func(t topology.Table) bool { return slices.Contains(oids, s.templates[t.ID].OID) })
}

// templateName returns the name that stands for a managed table or index among the templates.
func templateName(r relation) sqltext.Name { return ddl.Template(r.table).Sibling(r.name.Name) }

// forTemplates returns the substitution that points a statement at the templates. A new name goes into the template schema of the given
// table.
func (op *operation) forTemplates(beside topology.Table) script.Substitution {
	return script.Substitution{Relation: func(name sqltext.Name) sqltext.Name {
		if r := op.names[name]; r.managed() {
			return templateName(r)
		}
		return ddl.Template(beside).Sibling(name.Name)
	}}
}

// heldLock is one entry of the lock table.
type heldLock struct {
	oid  uint32
	mode lockwait.Mode
}

// onTemplates runs SQL on the templates, takes on each router the lock that
// PostgreSQL took on its template, and returns the tables that were rewritten.
func (op *operation) onTemplates(ctx context.Context, text script.Text) (rewritten topology.Tables, err error) {
	if err := op.send(ctx, text); err != nil {
		return nil, err
	}
	op.out.rehearsed, op.catalogCache = true, newCatalogCache()
	clear(op.resolved)
	if err := op.mirrorLocks(ctx); err != nil {
		return nil, err
	}
	files, err := op.q.ListTemplateFiles(ctx)
	for _, file := range files {
		if former, known := op.templates[file.ID]; known && former.OID == file.OID && former.FileNode != file.FileNode {
			rewritten = append(rewritten, withIDs(op.tables, []int32{file.ID})...)
			op.templates[file.ID] = file
		}
	}
	return rewritten, err
}

// generatedSQL wraps SQL that the console has generated, whose errors have no position in the script.
func generatedSQL(sql string) script.Text { return script.Text{SQL: sql} }

func (op *operation) mirrorLocks(ctx context.Context) error {
	rows, err := op.q.ListOwnLocks(ctx)
	if err != nil {
		return fmt.Errorf("read the transaction's locks: %w", err)
	}
	known := map[uint32]bool{}
	for lock := range op.heldLocks {
		known[lock.oid] = true
	}
	held, strongest, newest := map[heldLock]bool{}, map[uint32]lockwait.Mode{}, map[uint32]lockwait.Mode{}
	added := map[uint32]bool{}
	for _, row := range rows {
		lock := heldLock{row.OID, lockwait.ParseMode(row.Mode)}
		held[lock], strongest[lock.oid] = true, max(strongest[lock.oid], lock.mode)
		if !op.earlierLocks[lock] {
			newest[lock.oid] = max(newest[lock.oid], lock.mode)
		}
		if !known[lock.oid] && lock.mode > lockwait.RowExclusive {
			added[lock.oid] = true
		}
	}
	op.heldLocks, op.out.locksPerShard = held, max(op.out.locksPerShard, len(added))

	for _, t := range op.out.tables {
		oid := op.templates[t.ID].OID
		// A rehearsal still holds the locks of earlier steps, which the job will have let go.
		mode := newest[oid]
		if mode <= lockwait.RowExclusive {
			mode = strongest[oid]
		}
		op.out.lock = max(op.out.lock, mode)
	}
	// The statement's own tables go first, and then those that their foreign keys lead to.
	for _, t := range slices.Concat(op.out.tables, op.tables) {
		if mode := strongest[op.templates[t.ID].OID]; mode > lockwait.RowExclusive {
			if err := op.lockRouter(ctx, t, mode); err != nil {
				return err
			}
		}
	}
	return nil
}

func (op *operation) lockRouter(ctx context.Context, t topology.Table, mode lockwait.Mode) error {
	op.out.ordered = op.out.ordered || t.Reference()
	op.out.exclusive = append(op.out.exclusive, jobs.TableClaim(t.Name))
	if mode <= op.routerLocks[t.ID] || op.out.txnKind == noTxn {
		return nil
	}
	op.routerLocks[t.ID] = mode
	return op.onRouters(ctx, lockwait.Lock{Table: t.Name.String(), Mode: mode}.SQL())
}

// guard makes rewritten placements refuse older snapshots, to which they would look empty.
func (op *operation) guard(rewritten topology.Tables) {
	var ids []int32
	for _, t := range rewritten {
		for _, above := range op.withAncestors(t) {
			ids = append(ids, above.ID)
		}
	}
	for _, t := range withIDs(op.out.tables, ids) {
		op.out.locksPerShard++
		op.onShards(t, func(index int) []string { return []string{ddl.GuardNow(ddl.Shard(t, index))} })
	}
}

// syncSharedObjects adds the tasks that bring workers in line with the coordinator's shared
// objects, and give them those that some tables' templates now need.
func (op *operation) syncSharedObjects(ctx context.Context, tables topology.Tables) error {
	_, block := op.Command.(script.Block)
	changes, err := catalog.WithStandardSettings(ctx, op.q, func() (sharedobj.Changes, error) {
		return op.shared.Follow(ctx, op.templateOIDs(tables), op.Cascade || block)
	})
	if err != nil || changes.Empty() {
		return err
	}
	clear(op.functions)
	op.onWorkers(slices.Concat(changes.Before, changes.After)...)
	if op.out.txnKind = max(op.out.txnKind, preparedTxn); op.out.place == OnCoordinator {
		op.out.place = OnWorkers
	}
	return op.advisoryLock(ctx, sharedobj.LockName)
}

// advisoryLock takes an advisory lock on the coordinator until the transaction ends. A rehearsal takes none.
func (s *session) advisoryLock(ctx context.Context, name string) error {
	if s.rehearsal {
		return nil
	}
	return s.exec(ctx, sqltext.AdvisoryLock(name))
}

// lockGroupSchemas takes the group's advisory lock on every node. A statement must hold it to create or drop the schemas that the group's
// tables share.
func (op *operation) lockGroupSchemas(ctx context.Context, t topology.Table) error {
	op.onWorkers(sqltext.AdvisoryLock(ddl.GroupLock(t.GroupID)))
	return op.advisoryLock(ctx, ddl.GroupLock(t.GroupID))
}
