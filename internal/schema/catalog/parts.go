package catalog

import (
	"strings"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// Column is one column. Expression is its default, or what it is generated from.
type Column queries.ListColumnsRow

// IsGenerated reports whether the column is computed from others.
func (c Column) IsGenerated() bool { return c.Generated != "" }

// BuiltIn reports whether the column's type is one of PostgreSQL's own, and so no domain.
func (c Column) BuiltIn() bool {
	const firstCreatedOID = 10_000
	return c.TypeOID < firstCreatedOID
}

// IsVirtual reports whether the column is computed each time it is read.
func (c Column) IsVirtual() bool { return c.Generated == "v" }

// ColumnNames returns the names of columns.
func ColumnNames(columns []Column) []string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = column.Name
	}
	return names
}

// The kinds of constraint, as in pg_constraint.
const (
	Check      = "c"
	PrimaryKey = "p"
	Unique     = "u"
	Exclusion  = "x"
	ForeignKey = "f"
	NotNull    = "n"
)

// A foreign key's actions, as in pg_constraint.
const (
	NoAction   = "a"
	Restrict   = "r"
	Cascade    = "c"
	SetNull    = "n"
	SetDefault = "d"
)

// ClearsColumns reports whether a foreign key's action sets columns to NULL or to their defaults.
func ClearsColumns(action string) bool { return action == SetNull || action == SetDefault }

// Constraint is a constraint of a table.
type Constraint queries.ListConstraintsRow

// Referenced returns the table that a foreign key points at.
func (c Constraint) Referenced() sqltext.Name {
	return sqltext.Name{Schema: c.ReferencedSchema, Name: c.ReferencedName}
}

// References reports whether a foreign key matches the one column with the other.
func (c Constraint) References(column, referenced string) bool {
	for i := range c.Columns {
		if c.Columns[i] == column && c.ReferencedColumns[i] == referenced {
			return true
		}
	}
	return false
}

// Deferred reports whether the constraint is checked at commit, unless a transaction says otherwise.
func (c Constraint) Deferred() bool {
	return c.IsDeferrable && strings.Contains(c.Definition, " DEFERRABLE INITIALLY DEFERRED")
}

// Deferral returns the DEFERRABLE clause of the constraint's definition with a leading space, or "" if it has none.
func (c Constraint) Deferral() string {
	tail := c.Definition[strings.LastIndex(c.Definition, ")")+1:]
	for _, clause := range []string{" DEFERRABLE INITIALLY DEFERRED", " DEFERRABLE"} {
		if strings.Contains(tail, clause) {
			return clause
		}
	}
	return ""
}

// Enforced reports whether PostgreSQL checks the constraint at all. Version 18 allows NOT ENFORCED.
func (c Constraint) Enforced() bool { return !strings.HasSuffix(c.Definition, " NOT ENFORCED") }

// MatchFull reports whether a foreign key forbids rows in which only some of its columns are NULL.
func (c Constraint) MatchFull() bool { return strings.Contains(c.Definition, ") MATCH FULL") }

// TriggerEvents returns the events that a foreign key's actions cause in its table.
func (c Constraint) TriggerEvents() Event {
	var events Event
	if c.OnDelete == Cascade {
		events |= OnDelete
	}
	if ClearsColumns(c.OnDelete) || ClearsColumns(c.OnUpdate) || c.OnUpdate == Cascade {
		events |= OnUpdate
	}
	return events
}

// Index is an index. Body is its definition from USING on. Columns holds "" for an expression.
type Index queries.ListIndexesRow

// Trigger is one of the application's triggers.
type Trigger queries.ListTriggersRow

// Event is something that fires a trigger, as its bit in pg_trigger.
type Event int32

// The events.
const (
	OnInsert Event = 1 << 2
	OnDelete Event = 1 << 3
	OnUpdate Event = 1 << 4
)

// Fires reports whether the trigger is enabled for the event.
func (t Trigger) Fires(event Event) bool { return t.Firing != "D" && t.TypeBits&int32(event) != 0 }

// Grant is one privilege of one role, on the table or on one column. An empty Grantee is PUBLIC.
type Grant queries.ListGrantsRow

// Sequence is a sequence that a serial or identity column owns.
type Sequence queries.ListOwnedSequencesRow

// Qualified returns the sequence's name with its schema.
func (s Sequence) Qualified() sqltext.Name { return sqltext.Name{Schema: s.Schema, Name: s.Name} }
