package change

import (
	"context"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// locals is what a script has done to local tables, in statements that a rehearsal does not run.
type locals struct {
	// tables holds those that it has made, written or renamed, under their latest names.
	tables map[sqltext.Name]localTable
	// opaque says that some statement may have deleted rows without showing it.
	opaque bool
	// dropped says that some statement may have taken a constraint, a sequence or a dependent from a table.
	dropped bool
}

type localTable struct {
	// origin is the table that was there before the script, if there was one.
	origin relation
	// filledAt is the line that has put rows in it, or 0.
	filledAt int
	// deleted says that the rows from before the script may be gone.
	deleted bool
	// refers says that the script has given it a foreign key.
	refers bool
	// skipped holds the statements that would have created or altered it, without their foreign keys, which are in keys.
	skipped []string
	keys    []foreignKey
}

// keysOnto returns the foreign keys that skipped statements would have pointed at a table.
func (l *locals) keysOnto(name sqltext.Name) (keys []foreignKey) {
	for owner, table := range l.tables {
		for _, key := range table.keys {
			if key.table = owner; key.Referenced() == name {
				keys = append(keys, key)
			}
		}
	}
	slices.SortFunc(keys, func(a, b foreignKey) int { return strings.Compare(a.table.String(), b.table.String()) })
	return keys
}

// noteSkipped keeps a statement that defines a local table, in case the table is distributed later in the script.
func (op *operation) noteSkipped() {
	rest, keys := op.splitForeignKeys()
	switch cmd := op.Command.(type) {
	case script.CreateIndex:
	case script.CreateTable:
		if cmd.IfNotExists && op.locals.exists(op.names[cmd.Table]) {
			return
		}
	case script.AlterTable:
		// The private copy has no foreign keys and no triggers, and must keep its owner.
		if cmd.Has(script.AlterCoordinatorOnly, script.DisableTriggers, script.ValidateConstraint, script.AlterConstraint) {
			return
		}
	case script.Rename:
		if cmd.Part == script.Whole {
			return
		}
	default:
		return
	}
	r := op.names[op.Targets[0]]
	table := op.locals.get(r)
	if table.keys = append(table.keys, keys...); rest != "" {
		table.skipped = append(table.skipped, rest)
	}
	op.locals.tables[r.name] = table
}

// exists reports whether the script would find a table at this point.
func (l *locals) exists(r relation) bool {
	table := l.get(r)
	return table.origin.exists() || len(table.skipped) > 0
}

func (l *locals) get(r relation) localTable {
	if table, known := l.tables[r.name]; known {
		return table
	}
	return localTable{origin: r}
}

// changeLocals lets a function change what a rehearsal knows of each local table among some.
func (s *session) changeLocals(ctx context.Context, names []sqltext.Name, change func(*localTable)) error {
	if !s.rehearsal {
		return nil
	}
	for _, name := range names {
		r, err := s.resolve(ctx, name)
		if err != nil {
			return err
		}
		if !r.managed() {
			table := s.locals.get(r)
			change(&table)
			s.locals.tables[r.name] = table
		}
	}
	return nil
}

func (op *operation) noteEmptied(ctx context.Context, names []sqltext.Name) error {
	return op.changeLocals(ctx, names, func(t *localTable) { t.filledAt, t.deleted = 0, true })
}

// trackLocalTables notes what a statement does to local tables. It is the operation's own, or one in a body that this runs.
func (op *operation) trackLocalTables(ctx context.Context, st script.Statement) error {
	if !op.rehearsal {
		return nil
	}
	switch cmd := st.Command.(type) {
	case script.Query:
		if err := op.changeLocals(ctx, cmd.Deleted, func(t *localTable) { t.deleted = true }); err != nil {
			return err
		}
		if err := op.noteEmptied(ctx, cmd.Emptied); err != nil {
			return err
		}
		return op.changeLocals(ctx, cmd.Filled, func(t *localTable) { t.filledAt = op.Line() })
	case script.Truncate:
		op.locals.opaque = op.locals.opaque || st.Cascade
		return op.noteEmptied(ctx, cmd.Tables)
	case script.CreateTable:
		if cmd.IfNotExists {
			return nil
		}
		return op.changeLocals(ctx, []sqltext.Name{cmd.Table}, func(t *localTable) { *t = localTable{refers: len(st.References) > 0} })
	case script.Drop:
		op.locals.dropped = true
		return op.changeLocals(ctx, cmd.Names, func(t *localTable) { *t = localTable{} })
	case script.Rename:
		if cmd.Part == script.Whole {
			return op.moveLocal(ctx, cmd.Relation, func(name sqltext.Name) sqltext.Name { return name.Sibling(cmd.To) })
		}
	case script.SetSchema:
		return op.moveLocal(ctx, cmd.Table, func(name sqltext.Name) sqltext.Name { return sqltext.Name{Schema: cmd.Schema, Name: name.Name} })
	case script.AlterTable:
		drops := slices.ContainsFunc(cmd.Actions, func(a script.Action) bool { return !slices.Contains(onlyAdding, a.Kind) })
		return op.changeLocals(ctx, []sqltext.Name{cmd.Relation}, func(t *localTable) {
			t.refers, op.locals.dropped = len(st.References) > 0 || t.refers && !drops, op.locals.dropped || drops
		})
	case script.Definition, script.DropOrRenameTrigger, script.DropFunctions, script.DropSchemas, script.Publish:
		op.locals.dropped = true
	}
	return nil
}

// onlyAdding holds the actions that take nothing from a table.
var onlyAdding = []script.ActionKind{
	script.AddColumn, script.AddConstraint, script.AdoptIndex, script.SetNotNull, script.SetDefault, script.ValidateConstraint,
}

func (op *operation) moveLocal(ctx context.Context, name sqltext.Name, to func(sqltext.Name) sqltext.Name) error {
	r, err := op.resolve(ctx, name)
	if err == nil && !r.managed() {
		table := op.locals.get(r)
		op.locals.tables[r.name] = localTable{}
		op.locals.tables[to(r.name)] = table
	}
	return err
}
