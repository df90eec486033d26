package migration

import (
	"slices"

	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Use says what a statement does with a name.
type Use int

// The uses.
const (
	// Defines changes a relation's definition, which its shards or copies share.
	Defines Use = iota
	// Refers points a foreign key at a table.
	Refers
	// Adorns changes what only a router has, such as a trigger, a grant or a comment. That works without a job too, but then
	// misses the routing workers and the template.
	Adorns
	// Redefines changes a type, a function, an extension or a schema.
	Redefines
)

// Name is a name in a query string, as it is written there.
type Name struct {
	sqltext.Name
	Use Use
}

// Names returns the names that decide whether some statements concern the workers.
func Names(statements []script.Statement) (names []Name) {
	var temporary []string
	add := func(use Use, found []sqltext.Name) {
		for _, name := range found {
			if n := (Name{name, use}); (name.Schema != "" || !slices.Contains(temporary, name.Name)) && !slices.Contains(names, n) {
				names = append(names, n)
			}
		}
	}
	for _, st := range statements {
		if st.Temporary != "" {
			temporary = append(temporary, st.Temporary)
			continue
		}
		add(Refers, st.References)
		for _, object := range st.Objects {
			add(Redefines, []sqltext.Name{{Name: object}})
		}
		switch cmd := st.Command.(type) {
		case script.CreateTable:
			add(Defines, cmd.Parents)
		case script.AlterTable, script.CreateIndex, script.Drop, script.Rename, script.SetSchema, script.Policy:
			add(Defines, st.Targets)
		case script.Comment, script.CreateTrigger, script.DropOrRenameTrigger, script.Definition:
			add(Adorns, st.Targets)
		case script.Maintain:
			if cmd.Reindexes || cmd.Rewrites {
				add(Adorns, st.Targets)
			}
		}
	}
	return names
}
