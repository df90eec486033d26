package ddl

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// A form is the kind of table that is made from a definition. It decides whether the table uses the definition's sequences.
type form int

const (
	// shardForm has no identity, and no default that names a sequence, because those stay on the router.
	shardForm form = iota
	ordinaryForm
	// routerForm is like ordinaryForm, but a partitioned table cannot have a NO INHERIT constraint.
	routerForm
)

var (
	storages     = map[string]string{"p": "PLAIN", "e": "EXTERNAL", "m": "MAIN", "x": "EXTENDED"}
	compressions = map[string]string{"p": "pglz", "l": "lz4"}
)

// CreateTable creates an ordinary table with def's columns, identity and storage
// options, and no constraint but NOT NULL. It is how a template starts.
func CreateTable(name sqltext.Name, def catalog.Table) []string {
	statements := createTable(name, def, ordinaryForm)
	// Only tables on the coordinator keep their tablespace, since workers have tablespaces of their own.
	if def.Tablespace != "" {
		statements = append(statements, Table.Alter(name, "SET TABLESPACE "+sqltext.Ident(def.Tablespace)))
	}
	return statements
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
	return append(def.WithSearchPath(create), Alter(name, true, columnOptions(def)...)...)
}

func columns(table sqltext.Name, def catalog.Table, f form) string {
	// A worker that is newer than the coordinator would otherwise choose names that the table's constraints need.
	nameNotNulls := f == shardForm && slices.ContainsFunc(def.Constraints, func(c catalog.Constraint) bool { return chosenNotNullName.MatchString(c.Name) })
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
		if f != routerForm && slices.ContainsFunc(def.NotNulls, func(n catalog.Constraint) bool { return n.Name == c.NotNullName && n.NoInherit }) {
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
	return columns(sqltext.Name{}, def, routerForm)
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
	case f == shardForm && c.UsesRelation:
		return ""
	case c.Expression != "":
		return " DEFAULT (" + c.Expression + ")"
	case f == shardForm:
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
	return Table.Alter(parent, "ATTACH PARTITION "+partition.String()+" "+def.PartitionBound)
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
			indexed = append(indexed, Table.Alter(name, AddConstraint(c)))
		}
	}
	for _, c := range def.UnvalidatedNotNulls() {
		checks = append(checks, AddConstraint(c))
	}
	// All checks are added in one statement, so that the table is read only once.
	statements := def.WithSearchPath(append(Alter(name, false, checks...), indexed...)...)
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
	return append(statements, Alter(name, true, actions...)...)
}

func indexStatistics(table sqltext.Name, index catalog.Index) []string {
	var statements []string
	for i, target := range index.Statistics {
		if target >= 0 {
			statements = append(statements, Index.Alter(table.Sibling(index.Name), fmt.Sprintf("ALTER %d SET STATISTICS %d", i+1, target)))
		}
	}
	return statements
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
