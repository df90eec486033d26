// Package compare finds how one table on one node differs from its template, and chooses the SQL that repairs each difference. It changes
// nothing itself.
package compare

import (
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// comparison compares one table or partition at a site with its template.
type comparison struct {
	site     Site
	member   ddl.Member
	position int
	name     sqltext.Name
	// relation is zero if the table is missing.
	relation   catalog.Relation
	want, have catalog.Table
	// expressions comes from the snapshot.
	expressions map[catalog.Part]catalog.Expression
	found       []Difference
}

// Compare returns how a site differs from its templates. A copy's rows and a routing worker's router are not in the snapshot, and are left to
// Rows and CompareRouter.
func (snapshot *Snapshot) Compare(s Site) Result {
	p := Result{Site: s}
	if s.Role == Template {
		p.Differences = s.format1Faults.differences
		return p
	}
	for position, m := range s.Family {
		c := &comparison{site: s, member: m, position: position, name: s.Name(m.Table), want: s.expected(m), expressions: snapshot.expressions}
		switch c.relation = snapshot.relations[c.name]; {
		case c.relation.OID == 0 && s.isPlacement():
			c.missingPlacement()
		case c.relation.Kind != c.want.Kind:
			c.add(Difference{
				Message: fmt.Sprintf("The %s is missing, or something else has its name.", s.Role), columns: true,
				obstacle: fmt.Sprintf("%s on %s is not the table that Shardhelm made. Put that back under its name.", c.name, s.Node),
			})
			p.Differences = append(p.Differences, c.found...)
			continue
		default:
			c.have = *snapshot.outlines[c.relation.OID]
			c.compareColumns()
			c.have.Constraints = slices.Concat(c.have.Constraints, c.have.UnvalidatedNotNulls())
			c.compareConstraints()
			c.compareIndexes()
			c.compareOptions()
		}
		if parent, found := s.Family.Find(m.ParentID); found {
			c.compareParent(s.Name(parent.Table), snapshot.relations[s.Name(parent.Table)].OID)
		} else if c.relation.ParentOID != 0 {
			c.add(Difference{
				Message:  fmt.Sprintf("The %s is a partition of another table.", s.Role),
				obstacle: fmt.Sprintf("%s on %s is a partition of another table. Detach it there.", c.name, s.Node),
			})
		}
		p.Differences = append(p.Differences, c.found...)
	}
	p.Differences = append(p.Differences, snapshot.extraPartitions(s)...)
	if s.Role == Router {
		snapshot.compareRoutes(&p)
	}
	if _, exists := snapshot.relations[s.Root().Name]; s.Role == Copy && p.ChangesColumns() {
		// A copy's rows cannot be compared until it has its columns. A copy that is missing has no rows to lose.
		p.refills = true
		if exists {
			p.hazard = replacesRowsHazard(s.Root())
		}
	}
	return p
}

// extraPartitions returns a difference for each partition that the site should not have. It may hold rows, so no repair touches it.
func (snapshot *Snapshot) extraPartitions(s Site) []Difference {
	var found []Difference
	for _, name := range s.relationNames() {
		for _, partition := range snapshot.relations[name].OtherPartitions {
			found = append(found, Difference{
				Table: s.Root().Name, Message: fmt.Sprintf("Partition %s is not in the template.", partition),
				obstacle: fmt.Sprintf("%s on %s was made a partition of %s by hand. Detach it there.", partition, s.Node, name),
			})
		}
	}
	return found
}

// expected returns the part of a template that a site should have.
func (s Site) expected(m ddl.Member) catalog.Table {
	def := m.Def
	def.Columns, def.Indexes = slices.Clone(def.Columns), def.PlainIndexes()
	def.Constraints = slices.DeleteFunc(slices.Clone(def.Constraints), isForeignKey)
	if s.Role != Router {
		def.Constraints = append(def.Constraints, def.UnvalidatedNotNulls()...)
	}
	for i, c := range def.Columns {
		// Sequences stay on the coordinator.
		if s.isPlacement() {
			def.Columns[i].Identity = ""
			if c.UsesRelation {
				def.Columns[i].Expression = ""
			}
		}
	}
	switch s.Role {
	case Shard:
		def.Constraints = slices.Concat(def.Constraints, ddl.ForeignKeys(m.Def, s.all, s.Name), []catalog.Constraint{hashCheck(m.Table, s.Index)})
	case Router:
		def.Kind = catalog.Partitioned
		def.Constraints = slices.DeleteFunc(def.Constraints, func(c catalog.Constraint) bool {
			return c.Kind == catalog.Exclusion || c.Kind == catalog.Check && c.NoInherit
		})
	case ReferenceTable, Copy, RoutingWorker, Template, Worker:
	}
	return def
}

func hashCheck(t topology.Table, index int) catalog.Constraint {
	return catalog.Constraint{Name: ddl.HashCheck, Kind: catalog.Check, Valid: true, Definition: "CHECK (" + ddl.HashCondition(t, index) + ")"}
}

func isForeignKey(c catalog.Constraint) bool { return c.Kind == catalog.ForeignKey }

func (c *comparison) add(d Difference) {
	d.Table = c.member.Name
	c.found = append(c.found, d)
}

func (c *comparison) at(when Stage, statements ...string) fix {
	return fix{stage: when, member: c.position, statements: statements}
}

func (c *comparison) alter(when Stage, actions ...string) fix {
	statements := ddl.Alter(c.name, false, actions...)
	if when == alterColumns || when == addParts {
		statements = c.member.Def.WithSearchPath(statements...)
	}
	return c.at(when, statements...)
}

// missingPlacement reports a missing shard or copy as one difference, whose repair creates it with its constraints and indexes.
func (c *comparison) missingPlacement() {
	create := ddl.CreateShard(c.member.Table, c.member.Def, c.site.Index, c.site.linkRole)
	d := Difference{Message: fmt.Sprintf("The %s is missing.", c.site.Role), columns: true}
	if c.site.Role == Copy {
		create = append(create, ddl.ProtectCopy(c.name))
	} else {
		create = slices.Insert(create, 0, sqltext.AdvisoryLock(ddl.GroupLock(c.member.GroupID)))
		d.hazard = verdict.Hazard{Code: lostRows, Message: fmt.Sprintf(
			"A missing shard of %s on %s is made anew, empty. Queries that fail now will then succeed without its rows. "+
				"If it was only renamed, or there is a backup, put it back instead.", c.member.Name, c.site.Node)}
	}
	d.fixes = []fix{c.at(alterColumns, append(create, ddl.GuardNow(c.name))...)}
	c.compareConstraints()
	c.compareIndexes()
	for _, part := range c.found {
		d.fixes = append(d.fixes, part.fixes...)
	}
	c.found = nil
	c.add(d)
}

func (c *comparison) compareParent(parent sqltext.Name, parentOID uint32) {
	attaching := c.at(attach, ddl.Attach(parent, c.name, c.want))
	switch {
	case c.relation.OID == 0:
		c.found[0].fixes = append(c.found[0].fixes, attaching)
	case c.relation.ParentOID == 0:
		c.add(Difference{Message: "The partition is detached.", Want: c.want.PartitionBound, fixes: []fix{attaching}})
	case c.relation.ParentOID != parentOID:
		c.add(Difference{
			Message:  "The partition belongs to another table.",
			obstacle: fmt.Sprintf("%s on %s is a partition of another table than %s. Detach it there.", c.name, c.site.Node, parent),
		})
	case c.relation.PartitionBound != c.want.PartitionBound:
		c.add(Difference{
			Message: "The partition has other bounds.", Want: c.want.PartitionBound, Have: c.relation.PartitionBound,
			fixes: []fix{c.at(dropParts, ddl.Detach(parent, c.name)), attaching},
		})
	}
}
