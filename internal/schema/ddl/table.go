package ddl

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// A form says which of a definition's sequences a table draws from.
type form int

const (
	// bare tables have no identity, and no default that names a sequence: those stay on the router.
	bare form = iota
	whole
	// routing tables are whole, but partitioned, so all their constraints are inherited.
	routing
)

var (
	storages     = map[string]string{"p": "PLAIN", "e": "EXTERNAL", "m": "MAIN", "x": "EXTENDED"}
	compressions = map[string]string{"p": "pglz", "l": "lz4"}
)

// CreateTable creates an ordinary table with def's columns, identity and storage
// options, and no constraint but NOT NULL. It is how a template starts.
func CreateTable(name sqltext.Name, def catalog.Table) []string {
	return append(createTable(name, def, whole), setTablespace(name, def)...)
}

func createTable(name sqltext.Name, def catalog.Table, f form) []string {
	create := "CREATE TABLE " + name.String() + " (" + columns(name, def, f) + ")"
	if def.PartitionKey != "" {
		create += " PARTITION BY " + def.PartitionKey
	} else {
		create += " USING " + sqltext.Ident(def.AccessMethod)
	}
	if len(def.Options) > 0 {
		create += " WITH (" + sqltext.Options(def.Options) + ")"
	}
	return append(def.WithSearchPath(create), alterOnly(name, columnOptions(def))...)
}

func columns(table sqltext.Name, def catalog.Table, f form) string {
	// A worker that is newer than the coordinator would otherwise choose names that the table's constraints need.
	nameNotNulls := f == bare && slices.ContainsFunc(def.Constraints, func(c catalog.Constraint) bool { return chosenNotNullName.MatchString(c.Name) })
	list := make([]string, len(def.Columns))
	for i, c := range def.Columns {
		list[i] = sqltext.Ident(c.Name) + " " + c.Type
		if c.Collation != "" {
			list[i] += " COLLATE " + c.Collation
		}
		list[i] += columnSource(table, def, c, f)
		if c.NotNull && c.NotNullName == "" && nameNotNulls {
			c.NotNullName = fmt.Sprintf("shardhelm_not_null_%d", c.Number)
		}
		if c.NotNullName != "" {
			list[i] += " CONSTRAINT " + sqltext.Ident(c.NotNullName)
		}
		if c.NotNull {
			list[i] += " NOT NULL"
		}
		if f != routing && slices.ContainsFunc(def.NotNulls, func(n catalog.Constraint) bool { return n.Name == c.NotNullName && n.NoInherit }) {
			list[i] += " NO INHERIT"
		}
	}
	return strings.Join(list, ", ")
}

// chosenNotNullName matches the names that PostgreSQL 18 makes up for NOT NULL constraints.
var chosenNotNullName = regexp.MustCompile(`_not_null\d*$`)

// FreeConstraintName returns what must run on a shard before a constraint gets a name. A worker
// may have given that name to a NOT NULL constraint, of which an older coordinator knows nothing.
func FreeConstraintName(shard sqltext.Name, name string) []string {
	if !chosenNotNullName.MatchString(name) {
		return nil
	}
	return []string{"SELECT shardhelm.free_constraint_name(" + shard.Regclass() + ", " + sqltext.Literal(name) + ")"}
}

// ColumnList returns def's columns, without any identity, as CREATE TABLE takes them.
func ColumnList(def catalog.Table) string {
	def.Sequences = nil
	return columns(sqltext.Name{}, def, routing)
}

// ColumnDefinition is ColumnList for one column.
func ColumnDefinition(c catalog.Column) string {
	return ColumnList(catalog.Table{Columns: []catalog.Column{c}})
}

// columnSource says where a column's value comes from when none is given.
func columnSource(table sqltext.Name, def catalog.Table, c catalog.Column, f form) string {
	switch {
	case c.IsVirtual():
		return " GENERATED ALWAYS AS (" + c.Expression + ") VIRTUAL"
	case c.IsGenerated():
		return " GENERATED ALWAYS AS (" + c.Expression + ") STORED"
	case f == bare && c.UsesRelation:
		return ""
	case c.Expression != "":
		return " DEFAULT (" + c.Expression + ")"
	case f == bare:
		return ""
	}
	for _, s := range def.Sequences {
		if s.IsIdentity && s.ColumnName == c.Name {
			return " " + identity(table, c, s)
		}
	}
	return ""
}

func identity(table sqltext.Name, c catalog.Column, s catalog.Sequence) string {
	when, cycle := "BY DEFAULT", "NO CYCLE"
	if c.Identity == "a" {
		when = "ALWAYS"
	}
	if s.Cycles {
		cycle = "CYCLE"
	}
	return fmt.Sprintf("GENERATED %s AS IDENTITY (SEQUENCE NAME %s START %d INCREMENT %d MINVALUE %d MAXVALUE %d CACHE %d %s)",
		when, table.Sibling(s.Name), s.Start, s.Increment, s.Min, s.Max, s.Cache, cycle)
}

func columnOptions(def catalog.Table) []string {
	var actions []string
	for _, c := range def.Columns {
		set := "ALTER " + sqltext.Ident(c.Name) + " SET "
		if c.Storage != "" {
			actions = append(actions, set+"STORAGE "+storages[c.Storage])
		}
		if c.Compression != "" {
			actions = append(actions, set+"COMPRESSION "+compressions[c.Compression])
		}
		if c.Statistics >= 0 {
			actions = append(actions, fmt.Sprintf("%sSTATISTICS %d", set, c.Statistics))
		}
		if len(c.Options) > 0 {
			actions = append(actions, set+"("+sqltext.Options(c.Options)+")")
		}
	}
	return actions
}

// Attach makes a table a partition of another, with def's bounds.
func Attach(parent, partition sqltext.Name, def catalog.Table) string {
	return "ALTER TABLE " + parent.String() + " ATTACH PARTITION " + partition.String() + " " + def.PartitionBound
}

// AddConstraintsAndIndexes adds def's constraints and indexes, other than foreign keys, to a
// table that has only its columns. Partitions go before their parent, which
// then adopts what they have under their own names.
func AddConstraintsAndIndexes(name sqltext.Name, def catalog.Table) []string {
	var checks, indexed []string
	for _, c := range def.Constraints {
		switch c.Kind {
		case catalog.Check:
			checks = append(checks, AddConstraint(c))
		case catalog.PrimaryKey, catalog.Unique, catalog.Exclusion:
			indexed = append(indexed, "ALTER TABLE "+name.String()+" "+AddConstraint(c))
		}
	}
	for _, c := range def.UnvalidatedNotNulls() {
		checks = append(checks, AddConstraint(c))
	}
	// One statement for all checks reads the table once.
	statements := def.WithSearchPath(append(alter(name, checks), indexed...)...)
	for _, index := range def.PlainIndexes() {
		if index.Valid {
			statements = slices.Concat(statements, def.WithSearchPath(CreateIndex(name, index)), indexStatistics(name, index))
		}
	}
	var actions []string
	if def.ClusteredIndex != "" {
		actions = append(actions, "CLUSTER ON "+sqltext.Ident(def.ClusteredIndex))
	}
	if def.ReplicaIdentity != "d" {
		actions = append(actions, ReplicaIdentity(def))
	}
	return append(statements, alterOnly(name, actions)...)
}

func indexStatistics(table sqltext.Name, index catalog.Index) []string {
	var statements []string
	for i, target := range index.Statistics {
		if target >= 0 {
			statements = append(statements, fmt.Sprintf("ALTER INDEX %s ALTER %d SET STATISTICS %d", table.Sibling(index.Name), i+1, target))
		}
	}
	return statements
}

// setTablespace puts a table on the coordinator where def has it. Workers have tablespaces of their own.
func setTablespace(table sqltext.Name, def catalog.Table) []string {
	if def.Tablespace == "" {
		return nil
	}
	return alter(table, []string{"SET TABLESPACE " + sqltext.Ident(def.Tablespace)})
}

// ReplicaIdentity returns the ALTER TABLE action that gives a table def's replica identity.
func ReplicaIdentity(def catalog.Table) string {
	switch {
	case def.ReplicaIdentity == "f":
		return "REPLICA IDENTITY FULL"
	case def.ReplicaIdentity == "d":
		return "REPLICA IDENTITY DEFAULT"
	case def.ReplicaIndex != "":
		return "REPLICA IDENTITY USING INDEX " + sqltext.Ident(def.ReplicaIndex)
	}
	return "REPLICA IDENTITY NOTHING"
}

// AddConstraint returns the ALTER TABLE action that adds a constraint under its name.
func AddConstraint(c catalog.Constraint) string {
	definition := c.Definition
	if len(c.IndexOptions) > 0 {
		// PostgreSQL leaves the index's options out. They go before DEFERRABLE.
		end := strings.LastIndex(definition, ")") + 1
		definition = definition[:end] + " WITH (" + sqltext.Options(c.IndexOptions) + ")" + definition[end:]
	}
	return "ADD CONSTRAINT " + sqltext.Ident(c.Name) + " " + definition
}

// Repointed returns a foreign key that refers to another table instead.
func Repointed(c catalog.Constraint, referenced sqltext.Name) catalog.Constraint {
	c.Definition = strings.Replace(c.Definition, ") REFERENCES "+c.ReferencedText+"(", ") REFERENCES "+referenced.String()+"(", 1)
	c.ReferencedSchema, c.ReferencedName, c.ReferencedText = referenced.Schema, referenced.Name, referenced.String()
	return c
}

// Unvalidated returns a constraint that is added without a look at existing rows.
func Unvalidated(c catalog.Constraint) catalog.Constraint {
	if c.Valid {
		c.Valid, c.Definition = false, c.Definition+" NOT VALID"
	}
	return c
}

// CreateIndex creates an index under its name.
func CreateIndex(table sqltext.Name, index catalog.Index) string {
	return createIndex("", table.String(), index)
}

// CreateIndexConcurrently is CreateIndex without blocking writes.
func CreateIndexConcurrently(table sqltext.Name, index catalog.Index) string {
	return createIndex("CONCURRENTLY ", table.String(), index)
}

func createIndex(how, on string, index catalog.Index) string {
	create := "CREATE INDEX "
	if index.IsUnique {
		create = "CREATE UNIQUE INDEX "
	}
	return create + how + sqltext.Ident(index.Name) + " ON " + on + " " + index.Body
}

func alter(table sqltext.Name, actions []string) []string {
	if len(actions) == 0 {
		return nil
	}
	return []string{"ALTER TABLE " + table.String() + " " + strings.Join(actions, ", ")}
}

func alterOnly(table sqltext.Name, actions []string) []string {
	if len(actions) == 0 {
		return nil
	}
	return []string{"ALTER TABLE ONLY " + table.String() + " " + strings.Join(actions, ", ")}
}
