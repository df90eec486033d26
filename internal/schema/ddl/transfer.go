package ddl

import (
	"fmt"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// CreatePublication publishes some tables. PostgreSQL 18 rejects their updates if the replica identity has a
// generated column that is not published, so there withGenerated must be set.
func CreatePublication(name string, tables []sqltext.Name, withGenerated bool) string {
	list := make([]string, len(tables))
	for i, table := range tables {
		list[i] = "ONLY " + table.String()
	}
	create := "CREATE PUBLICATION " + name + " FOR TABLE " + strings.Join(list, ", ")
	if withGenerated {
		create += " WITH (publish_generated_columns = stored)"
	}
	return create
}

// DropPublicationIfExists undoes CreatePublication.
func DropPublicationIfExists(name string) string { return "DROP PUBLICATION IF EXISTS " + name }

// MakeColumnStored returns the actions that replace a virtual generated column with a stored one.
func MakeColumnStored(c catalog.Column) string {
	return fmt.Sprintf("DROP COLUMN IF EXISTS %s, ADD COLUMN %[1]s %s GENERATED ALWAYS AS (%s) STORED", sqltext.Ident(c.Name), c.Type, c.Expression)
}

// CreateLinkTrigger creates the trigger that makes a session which writes to the table open its links to some workers.
func CreateLinkTrigger(trigger string, table sqltext.Name, workers []topology.NodeID) string {
	return fmt.Sprintf("CREATE OR REPLACE TRIGGER %s BEFORE INSERT OR UPDATE OR DELETE ON %s "+
		"FOR EACH STATEMENT EXECUTE FUNCTION shardhelm.open_links(%s)", trigger, table, WorkerArguments(workers))
}

// DropLinkTrigger drops that trigger from a table, whose name is SQL already.
func DropLinkTrigger(trigger, table string) string {
	return "DROP TRIGGER IF EXISTS " + trigger + " ON " + table
}

// Replaced returns the name that a table, or one of its indexes or sequences, has right after a swap.
func Replaced(t topology.Table, name string, oid uint32) sqltext.Name {
	return t.Name.Sibling(sqltext.Suffixed(name, fmt.Sprintf("_shardhelm_old_%d", oid)))
}

// RenameReplaced frees the names that a table's successor brings along. The table
// cannot leave its schema yet, or it would take its serial sequences with it.
func RenameReplaced(m Member) []string {
	rename := func(kind Kind, name string, oid uint32) string {
		return kind.Rename(m.Name.Sibling(name), Replaced(m.Table, name, oid).Name)
	}
	statements := []string{rename(Table, m.Name.Name, m.Def.OID)}
	for _, index := range m.Def.Indexes {
		statements = append(statements, rename(Index, index.Name, index.OID))
	}
	for _, sequence := range m.Def.Sequences {
		if sequence.IsIdentity {
			statements = append(statements, rename(Sequence, sequence.Name, sequence.OID))
		}
	}
	return statements
}

// ReownSequences hands a replaced table's serial sequences to its successor. It
// must wait until after the cutover, in which their locks would starve.
func ReownSequences(replaced catalog.Table, successor sqltext.Name) []string {
	var statements []string
	for _, sequence := range replaced.Sequences {
		if !sequence.IsIdentity {
			statements = append(statements,
				"ALTER SEQUENCE "+sequence.Qualified().String()+" OWNED BY "+successor.String()+"."+sqltext.Ident(sequence.ColumnName))
		}
	}
	return statements
}
