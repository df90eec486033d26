package change

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/queries"
)

// localDefinition is a local table as the script has left it.
type localDefinition struct {
	name sqltext.Name
	// oid is 0 in a rehearsal that has not created it.
	oid uint32
	def catalog.Table
	// keys holds its foreign keys, and referrers those of other tables that point at it.
	keys, referrers []foreignKey
	filled          bool
	// obstacle says why it cannot be distributed. It is empty if it can.
	obstacle string
}

// readLocal reads a table that a foreign key ties to a distributed one. The job locks it, and a rehearsal keeps no lock.
func (op *operation) readLocal(ctx context.Context, name, distributed sqltext.Name) (local localDefinition, err error) {
	r, err := op.resolve(ctx, name)
	switch {
	case err != nil:
		return local, err
	case r.managed():
		return local, refusef("foreign_key", "reference table %s cannot refer to %s, which would be distributed.", name, distributed)
	}
	if owns, err := op.clientMay(ctx, r, ""); err != nil || !owns {
		return local, cmp.Or(err, rejectedf(pgerrcode.InsufficientPrivilege, "must be owner of table %s", name.Name))
	}
	op.claim(r, true)
	known := op.locals.get(r)
	local = localDefinition{name: name, oid: r.oid}
	read := func() error { return local.read(ctx, op.session) }
	switch {
	case !op.rehearsal, op.created[r.oid] && !r.stale, len(known.skipped) == 0 && !known.origin.exists():
		if err = op.exec(ctx, "LOCK TABLE "+name.String()); err == nil {
			err = read()
		}
	case known.origin.exists():
		var seen bool
		local.oid = known.origin.oid
		if seen, err = op.peek(ctx, known.origin, read); err == nil && !seen {
			err = refusef(transfer.CodeLocked, "%s is locked or cannot be read, so the plan cannot tell how it would be distributed. Try again.", name)
		}
	default:
		local.oid = 0
	}
	if err != nil || !op.rehearsal {
		return local, err
	}
	local.filled = known.filledAt > 0 || local.filled && !known.deleted && !op.locals.opaque
	for _, key := range known.keys {
		key.table = name // the script may have renamed it
		local.keys = append(local.keys, key)
	}
	local.referrers = append(local.referrers, op.locals.keysOnto(name)...)
	return local, op.replaySkipped(ctx, &local, known.skipped)
}

func (l *localDefinition) read(ctx context.Context, s *session) error {
	_, err := catalog.WithStandardSettings(ctx, s.q, func() (_ struct{}, err error) {
		if l.def, err = catalog.Read(ctx, s.q, l.oid); err == nil {
			err = l.readContext(ctx, s)
		}
		return struct{}{}, err
	})
	if err != nil {
		return fmt.Errorf("read %s: %w", l.name, err)
	}
	for _, c := range l.def.ForeignKeys() {
		l.keys = append(l.keys, foreignKey{Constraint: c, table: l.name})
	}
	l.def.Constraints = slices.DeleteFunc(l.def.Constraints, func(c catalog.Constraint) bool { return c.Kind == catalog.ForeignKey })
	return nil
}

// readContext finds out whether the table has rows, what refers to it, and what else is bound to it.
func (l *localDefinition) readContext(ctx context.Context, s *session) error {
	around, err := s.q.DescribeTableContext(ctx, l.oid)
	if err != nil {
		return err
	}
	dependents, err := catalog.ReadDependents(ctx, s.q, l.oid)
	if err != nil {
		return err
	}
	for _, reference := range dependents.References {
		other, err := s.q.NameRelation(ctx, reference.TableOID)
		if err != nil {
			return err
		}
		l.referrers = append(l.referrers, foreignKey{
			Constraint: catalog.Constraint{ReferencedSchema: l.name.Schema, ReferencedName: l.name.Name}, table: sqltext.Name{Schema: other.Schema, Name: other.Name},
		})
	}
	bound, err := s.q.FindBoundObject(ctx, queries.FindBoundObjectParams{OID: l.oid, ForeignKeys: false})
	if err != nil {
		return err
	}
	published, err := s.q.ListPublications(ctx, l.oid)
	switch {
	case err != nil:
		return err
	case len(around.Parents)+len(around.Children) > 0:
		l.obstacle = "it has a parent, children or partitions"
	case around.Subscribed || around.Extension != "" || len(published) > 0:
		l.obstacle = "it belongs to a publication, a subscription or an extension"
	case bound != "":
		l.obstacle = bound + " is bound to it. Create that after the foreign key"
	case len(dependents.Others) > 0:
		l.obstacle = dependents.Others[0].Type + " " + dependents.Others[0].Identity + " is bound to it"
	}
	if l.checkKind(); l.def.Kind != catalog.Ordinary {
		return nil
	}
	return s.conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+l.def.Name.String()+")").Scan(&l.filled)
}

func (l *localDefinition) checkKind() {
	switch def := l.def; {
	case def.Kind != catalog.Ordinary && def.Kind != catalog.Partitioned, def.Typed, !def.Logged:
		l.obstacle = "it is not an ordinary, logged table"
	case strings.HasPrefix(def.PartitionKey, "HASH"):
		l.obstacle = "it is partitioned by hash"
	case def.RowSecurity:
		l.obstacle = "it has row security"
	}
}

// replaySkipped runs the statements that a rehearsal has skipped for a table on a private copy, and takes that copy's definition.
func (op *operation) replaySkipped(ctx context.Context, local *localDefinition, skipped []string) (err error) {
	if len(skipped) == 0 {
		return nil
	}
	op.copies++
	private := sqltext.Name{Schema: fmt.Sprintf("shardhelm_plan_%d_%d", op.conn.PgConn().PID(), op.copies), Name: local.name.Name}
	statements := []string{ddl.CreateSchema(private.Schema)}
	if local.oid != 0 {
		statements = slices.Concat(statements, ddl.CreateTable(private, local.def), ddl.AddConstraintsAndIndexes(private, local.def))
	}
	for _, sql := range skipped {
		st, err := script.ParseStatement(sql, 1)
		if err != nil {
			return err
		}
		statements = append(statements, st.Render(script.Substitution{Relation: func(name sqltext.Name) sqltext.Name {
			if name == st.Targets[0] {
				return private
			}
			return name
		}}).SQL)
	}
	if err := op.exec(ctx, statements...); err != nil {
		return err
	}
	local.def, err = catalog.WithStandardSettings(ctx, op.q, func() (catalog.Table, error) { return catalog.ReadNamed(ctx, op.q, private) })
	local.checkKind()
	return err
}
