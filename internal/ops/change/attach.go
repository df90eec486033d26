package change

import (
	"context"
	"slices"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// candidate is a local table that is to become a partition.
type candidate struct {
	catalog.Table
	filled bool
	// dependent describes an object that depends on the table and could not move to its router. It is empty if there is none.
	dependent string
}

// attachLocal turns an empty local table into a distributed partition.
func (op *operation) attachLocal(ctx context.Context, parent topology.Table, local relation) error {
	known := op.locals.get(local)
	switch {
	case known.filledAt > 0:
		return refusef("partition", "line %d puts rows in %s, which can become a partition only while it is empty. "+
			"Keep the rows in another table, attach %[2]s, and then insert them into %s.", known.filledAt, local.name, parent.Name)
	case known.refers:
		return unfitPartitionRefusal(local.name, parent)
	case op.rehearsal && !op.created[local.oid]:
		return op.rehearseAttach(ctx, parent, local, known)
	}
	if err := op.exec(ctx, "LOCK TABLE "+local.name.String()); err != nil {
		return err
	}
	c, err := op.readCandidate(ctx, local)
	if err != nil {
		return err
	}
	if err := c.check(local.name, parent); err != nil {
		return err
	}
	return op.replaceLocal(ctx, parent, local.name, c.Table)
}

// rehearseAttach is attachLocal for a table that the rehearsal did not make, and so must not lock.
func (op *operation) rehearseAttach(ctx context.Context, parent topology.Table, local relation, known localTable) error {
	var c candidate
	seen, err := op.peek(ctx, known.origin, func() (err error) {
		c, err = op.readCandidate(ctx, known.origin)
		return err
	})
	if err != nil {
		return err
	}
	c.filled = c.filled && !known.deleted && !op.locals.opaque
	switch {
	case !seen:
	case op.skipped == skippedAnything && (op.locals.dropped || op.locals.opaque):
		err = c.checkRows(local.name, parent)
	default:
		err = c.check(local.name, parent)
	}
	if err == nil && seen && op.skipped < skippedAnything {
		err = op.replaceLocal(ctx, parent, local.name, c.Table)
	}
	if err == nil {
		op.skipped, op.out.note = skippedAnything, local.name.String()+" must be empty."
	}
	return err
}

// peek lets a rehearsal read one of the application's tables, and keeps no lock on it. Seen is false if the table is locked or may not be read.
func (op *operation) peek(ctx context.Context, local relation, read func() error) (seen bool, err error) {
	if local.oid == 0 || local.stale {
		return false, nil
	}
	err = op.exec(ctx, "SAVEPOINT peek", sqltext.SetLockTimeout(time.Millisecond), "LOCK TABLE "+local.name.String()+" IN ACCESS SHARE MODE NOWAIT")
	if err == nil {
		err = read()
	}
	if err != nil && (pgerr.Code(err) == "" || pgerr.IsUnreachable(err)) {
		return false, err
	}
	return err == nil, op.exec(ctx, "ROLLBACK TO peek", "RELEASE peek")
}

func (op *operation) readCandidate(ctx context.Context, local relation) (candidate, error) {
	return catalog.WithStandardSettings(ctx, op.q, func() (c candidate, err error) {
		if c.Table, err = catalog.Read(ctx, op.q, local.oid); err != nil || c.Kind != catalog.Ordinary {
			return c, err
		}
		if c.dependent, err = op.q.FindBoundObject(ctx, queries.FindBoundObjectParams{OID: local.oid, ForeignKeys: true}); err != nil {
			return c, err
		}
		err = op.conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+local.name.String()+")").Scan(&c.filled)
		return c, err
	})
}

func (c candidate) check(name sqltext.Name, parent topology.Table) error {
	switch {
	case c.Kind != catalog.Ordinary || c.RowSecurity || len(c.ForeignKeys())+len(c.Sequences) > 0:
		return unfitPartitionRefusal(name, parent)
	case c.dependent != "":
		return refusef("partition", "a router takes the place of %s as it is attached, and %s cannot follow. Drop that first.", name, c.dependent)
	}
	return c.checkRows(name, parent)
}

func (c candidate) checkRows(name sqltext.Name, parent topology.Table) error {
	if !c.filled {
		return nil
	}
	return refusef("partition", "%s has rows, and can become a partition only while it is empty. "+
		"Distribute it together with %s first, or create a new partition and insert its rows into %[2]s.", name, parent.Name)
}

func unfitPartitionRefusal(name sqltext.Name, parent topology.Table) error {
	return refusef("partition", "%s can be attached only as an empty ordinary table without row security, foreign keys or sequences of its own. "+
		"Distribute it together with %s first, or insert its rows into a new partition.", name, parent.Name)
}

func (op *operation) replaceLocal(ctx context.Context, parent topology.Table, name sqltext.Name, def catalog.Table) error {
	table, err := op.withName(ctx, parent, name)
	if err != nil {
		return err
	}
	template := ddl.Template(table)
	if err := op.exec(ctx, slices.Concat(ddl.CreateTable(template, def), ddl.AddConstraintsAndIndexes(template, def), ddl.CommentsAndTablespaces(template, def))...); err != nil {
		return err
	}
	if _, err := op.onTemplates(ctx, op.Render(op.forTemplates(table))); err != nil {
		return err
	}
	if err := op.addPartition(ctx, parent, table, &def); err != nil {
		return err
	}
	if op.rehearsal {
		if err := op.adoptTriggers(ctx, name, def.OID); err != nil {
			return err
		}
	}
	table, _ = op.tables.Find(name)
	return op.checkEnabledTriggers(ctx, table)
}
