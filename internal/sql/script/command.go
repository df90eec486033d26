package script

import "github.com/shardhelm/shardhelm/internal/sql/sqltext"

// Command is what a statement does: one of the types in this package that embed command.
type Command interface{ isCommand() }

type command struct{}

func (command) isCommand() {}

// Begin opens a transaction.
type Begin struct{ command }

// Commit ends a transaction.
type Commit struct {
	command
	// Chain says that it opens the next transaction at once.
	Chain bool
}

// Setting is SET, RESET, or a lone call of set_config. Name is in lower case, and empty for RESET ALL.
type Setting struct {
	command
	Name, Value string
	Local       bool
}

// SetConstraints says when constraints are checked. No names means all.
type SetConstraints struct {
	command
	Names    []sqltext.Name
	Deferred bool
}

// Unsupported is a statement that no script may hold.
type Unsupported struct {
	command
	Code, Reason string
}

// Definition is any other statement that changes the catalog and reads no rows.
type Definition struct {
	command
	// View is the view that it creates, if any.
	View sqltext.Name
	// AddsLabel says that it adds a value to an enum, which cannot be used before a commit.
	AddsLabel bool
	// Routine is the function or procedure that it creates, if that has a BEGIN ATOMIC or RETURN body.
	Routine Routine
}

// Routine is a function or a procedure.
type Routine struct {
	Name     string
	Volatile bool
}

// CreateTable creates a table.
type CreateTable struct {
	command
	Table sqltext.Name
	// Parents holds the tables that it inherits from, or the one that it is a partition of.
	Parents                []sqltext.Name
	Partition, IfNotExists bool
}

// CreateIndex creates an index. Name is empty if PostgreSQL is to choose.
type CreateIndex struct {
	command
	Table                   sqltext.Name
	Name                    string
	Concurrent, IfNotExists bool

	statement Fragment
}

// Blocking returns the statement without CONCURRENTLY.
func (c CreateIndex) Blocking(with Substitution) Text {
	if !c.Concurrent {
		return c.statement.Render(with)
	}
	at := c.statement.src.find(c.statement.span, "concurrently")
	return c.statement.render(with, []span{{at, at + 1}})
}

// Concurrently returns the statement with CONCURRENTLY.
func (c CreateIndex) Concurrently() string {
	src, whole := c.statement.src, c.statement.span
	if c.Concurrent {
		return src.slice(whole)
	}
	at := src.find(whole, "index") + 1
	return src.slice(span{whole.from, at}) + " CONCURRENTLY " + src.slice(span{at, whole.to})
}

// Drop drops tables or indexes.
type Drop struct {
	command
	Names                       []sqltext.Name
	Index, IfExists, Concurrent bool
}

// DropSchemas drops schemas.
type DropSchemas struct {
	command
	Names []string
}

// Part says which part of a relation a statement is about.
type Part int

// The parts.
const (
	Whole Part = iota
	Column
	Constraint
)

// Rename renames a table or an index, or the column or constraint called From.
type Rename struct {
	command
	Relation sqltext.Name
	Part     Part
	From, To string
}

// RenameSchema renames a schema.
type RenameSchema struct {
	command
	From, To string
}

// SetSchema moves a table to another schema.
type SetSchema struct {
	command
	Table  sqltext.Name
	Schema string
}

// Comment comments on a table or an index, or on the column or constraint called Name.
type Comment struct {
	command
	Relation   sqltext.Name
	Part       Part
	Name, Text string
	Index      bool
}

// Truncate empties tables.
type Truncate struct {
	command
	Tables          []sqltext.Name
	RestartIdentity bool
}

// CreateTrigger creates a trigger or a rule on a table.
type CreateTrigger struct {
	command
	Table sqltext.Name
	// ConstraintOrTransition says that it is a constraint trigger, or has transition tables.
	ConstraintOrTransition bool
	// Events holds the events that a trigger is for, as bits of pg_trigger's tgtype.
	Events int32
	Name   string
	// Function is the one that a trigger calls. A rule has none.
	Function sqltext.Name
	// ForEachRow triggers are also put on the table's partitions.
	ForEachRow bool
}

// DropOrRenameTrigger drops the trigger or the rule of a name, or renames it if To is set.
type DropOrRenameTrigger struct {
	command
	Table    sqltext.Name
	Name, To string
	Rule     bool
}

// DropFunctions drops functions.
type DropFunctions struct {
	command
	// Plain holds those that may have no arguments, as a trigger's function has none.
	Plain []sqltext.Name
}

// Policy creates or alters a row security policy.
type Policy struct{ command }

// Publish adds the relations that the statement names to a publication.
type Publish struct {
	command
	// All says that it publishes every table.
	All bool
	// Schemas holds those all of whose tables it publishes. The current schema is "".
	Schemas []string
}

// Standalone is any other statement that cannot run inside a transaction.
type Standalone struct{ command }

// Maintain is VACUUM, ANALYZE, REINDEX or CLUSTER.
type Maintain struct {
	command
	// Verb is the statement up to its first subject.
	Verb string
	// Subjects is empty if the statement is about a whole schema or database.
	Subjects []Subject
	// Transactional says that it can run inside a transaction.
	Transactional                                       bool
	Analyzes, Rewrites, Reindexes, Concurrent, Clusters bool
}

// Subject is a relation to maintain.
type Subject struct {
	Name sqltext.Name
	// Rest is what follows the name: a list of columns, or the index to cluster on.
	Rest string
}

// Query is any statement that runs a query.
type Query struct {
	command
	// Written holds the tables that it writes, other than through functions and triggers.
	Written []sqltext.Name
	// Creates is the relation that it fills with its result, if any.
	Creates sqltext.Name
	// Write is set for a plain INSERT, UPDATE or DELETE.
	Write *Write
	// Filled holds the tables that it may add rows to, Deleted those that it may delete
	// some rows from, and Emptied those that it deletes all rows from.
	Filled, Deleted, Emptied []sqltext.Name
	// Cursor is the name of the cursor that it declares, if any.
	Cursor string
}

// CloseCursor closes a cursor, or all of them if Name is empty.
type CloseCursor struct {
	command
	Name string
}

// Calls is a placeholder in a body for the words that could be function calls. They are in the statement's Functions.
type Calls struct{ command }

// Block is a DO block.
type Block struct {
	command
	Body
}

// Notify sends a notification, which keeps its transaction from being prepared.
type Notify struct{ command }
