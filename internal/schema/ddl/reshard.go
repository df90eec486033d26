package ddl

import (
	"slices"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
)

// NextRouter defines the router that replaces another: with that one's columns, triggers and owner, and the mirrors that its template gives.
func NextRouter(template, router catalog.Table) catalog.Table {
	router.Kind, router.PartitionKey, router.Constraints, router.Indexes = template.Kind, template.PartitionKey, template.Constraints, template.Indexes
	router.SearchPath = slices.Concat(router.SearchPath, template.SearchPath)
	return router
}

// Provisional returns the family under other IDs. Branches are named by the ID, and those of a new router stand beside the old one's.
func (f Family) Provisional() Family {
	f = slices.Clone(f)
	for i := range f {
		f[i].ID, f[i].ParentID = -f[i].ID, -f[i].ParentID
	}
	return f
}

// NameBranches gives the branches that were made for the provisional family their names.
func (f Family) NameBranches() []string {
	return f.ParentsFirst(func(m Member) (statements []string) {
		provisional := BranchNames(Family{m}.Provisional()[0].Table)
		for r, name := range BranchNames(m.Table) {
			statements = append(statements, Table.Rename(provisional[r], name.Name))
		}
		return statements
	})
}

// RetireBranches frees the names of the members' branches.
func (f Family) RetireBranches() []string {
	return f.ParentsFirst(func(m Member) (statements []string) {
		for _, name := range BranchNames(m.Table) {
			statements = append(statements, Table.Rename(name, name.Name+"_old"))
		}
		return statements
	})
}
