package drift

import (
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// comparison holds one table at a site against its template.
type comparison struct {
	site     site
	member   ddl.Member
	position int
	name     sqltext.Name
	// relation is zero if the table is missing.
	relation   catalog.Relation
	want, have catalog.Table
	// expressions is the scene's.
	expressions map[catalog.Part]catalog.Expression
	found       []difference
}

// compare returns how a site differs from its templates. It leaves out a copy's
// rows and a routing worker's router, which take more than the scene to tell.
func (sc *catalogSnapshot) compare(s site) patch {
	p := patch{site: s}
	if s.role == asTemplate {
		p.differences = s.misread.differences
		return p
	}
	for position, m := range s.family {
		c := &comparison{site: s, member: m, position: position, name: s.name(m.Table), want: s.expected(m), expressions: sc.expressions}
		switch c.relation = sc.relations[c.name]; {
		case c.relation.OID == 0 && s.placement():
			c.recreate()
		case c.relation.Kind != c.want.Kind:
			c.add(difference{
				message: fmt.Sprintf("The %s is missing, or something else has its name.", s.role), columns: true,
				obstacle: fmt.Sprintf("%s on %s is not the table that Shardhelm made. Put that back under its name.", c.name, s.node),
			})
			p.differences = append(p.differences, c.found...)
			continue
		default:
			c.have = *sc.outlines[c.relation.OID]
			c.compareColumns()
			c.have.Constraints = slices.Concat(c.have.Constraints, c.have.UnvalidatedNotNulls())
			c.compareConstraints()
			c.compareIndexes()
		}
		if parent, found := s.family.Find(m.ParentID); found {
			c.compareParent(s.name(parent.Table), sc.relations[s.name(parent.Table)].OID)
		} else if c.relation.ParentOID != 0 {
			c.add(difference{
				message:  fmt.Sprintf("The %s is a partition of another table.", s.role),
				obstacle: fmt.Sprintf("%s on %s is a partition of another table. Detach it there.", c.name, s.node),
			})
		}
		p.differences = append(p.differences, c.found...)
	}
	p.differences = append(p.differences, sc.strangers(s)...)
	if s.role == asRouter {
		sc.compareRoutes(&p)
	}
	if _, exists := sc.relations[s.root().Name]; s.role == asCopy && p.changesColumns() {
		// Its rows cannot be compared until it has its columns. One that is missing has none to lose.
		p.refills = true
		if exists {
			p.hazard = replacing(s.root())
		}
	}
	return p
}

// strangers returns a difference for each partition that the site should not have. It may hold rows, so no repair touches it.
func (sc *catalogSnapshot) strangers(s site) []difference {
	var found []difference
	for _, name := range s.relations() {
		for _, stranger := range sc.relations[name].Strangers {
			found = append(found, difference{
				table: s.root().Name, message: fmt.Sprintf("Partition %s is not in the template.", stranger),
				obstacle: fmt.Sprintf("%s on %s was made a partition of %s by hand. Detach it there.", stranger, s.node, name),
			})
		}
	}
	return found
}

// expected returns the part of a template that a site should have.
func (s site) expected(m ddl.Member) catalog.Table {
	def := m.Def
	def.Columns, def.Indexes = slices.Clone(def.Columns), def.PlainIndexes()
	def.Constraints = slices.DeleteFunc(slices.Clone(def.Constraints), isForeignKey)
	if s.role != asRouter {
		def.Constraints = append(def.Constraints, def.UnvalidatedNotNulls()...)
	}
	for i, c := range def.Columns {
		// Sequences stay on the coordinator.
		if s.placement() {
			def.Columns[i].Identity = ""
			if c.UsesRelation {
				def.Columns[i].Expression = ""
			}
		}
	}
	switch s.role {
	case asShard:
		def.Constraints = slices.Concat(def.Constraints, ddl.ForeignKeys(m.Def, s.all, s.name), []catalog.Constraint{hashCheck(m.Table, s.index)})
	case asRouter:
		def.Kind = catalog.Partitioned
		def.Constraints = slices.DeleteFunc(def.Constraints, func(c catalog.Constraint) bool {
			return c.Kind == catalog.Exclusion || c.Kind == catalog.Check && c.NoInherit
		})
	case asSource, asCopy, asFollower, asTemplate, asWorker:
	}
	return def
}

func hashCheck(t topology.Table, index int) catalog.Constraint {
	return catalog.Constraint{Name: ddl.HashCheck, Kind: catalog.Check, Valid: true, Definition: "CHECK (" + ddl.HashCondition(t, index) + ")"}
}

func isForeignKey(c catalog.Constraint) bool { return c.Kind == catalog.ForeignKey }

func (c *comparison) add(d difference) {
	d.table = c.member.Name
	c.found = append(c.found, d)
}

func (c *comparison) at(turn stage, statements ...string) fix {
	return fix{stage: turn, member: c.position, statements: statements}
}

func (c *comparison) alter(turn stage, actions ...string) fix {
	statements := ddl.Alter(c.name, false, actions...)
	if turn == alterColumns || turn == addParts {
		statements = c.member.Def.WithSearchPath(statements...)
	}
	return c.at(turn, statements...)
}

// recreate reports a missing placement as one difference, whose repair is that of a table with nothing but columns.
func (c *comparison) recreate() {
	create := ddl.CreateShard(c.member.Table, c.member.Def, c.site.index, c.site.linkRole)
	d := difference{message: fmt.Sprintf("The %s is missing.", c.site.role), columns: true}
	if c.site.role == asCopy {
		create = append(create, ddl.ProtectCopy(c.name))
	} else {
		create = slices.Insert(create, 0, sqltext.AdvisoryLock(ddl.GroupLock(c.member.GroupID)))
		d.hazard = verdict.Hazard{Code: lostRows, Message: fmt.Sprintf(
			"A missing shard of %s on %s is made anew, empty. Queries that fail now will then succeed without its rows. "+
				"If it was only renamed, or there is a backup, put it back instead.", c.member.Name, c.site.node)}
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
		c.add(difference{message: "The partition is detached.", want: c.want.PartitionBound, fixes: []fix{attaching}})
	case c.relation.ParentOID != parentOID:
		c.add(difference{
			message:  "The partition belongs to another table.",
			obstacle: fmt.Sprintf("%s on %s is a partition of another table than %s. Detach it there.", c.name, c.site.node, parent),
		})
	case c.relation.PartitionBound != c.want.PartitionBound:
		c.add(difference{
			message: "The partition has other bounds.", want: c.want.PartitionBound, have: c.relation.PartitionBound,
			fixes: []fix{c.at(dropParts, "ALTER TABLE "+parent.String()+" DETACH PARTITION "+c.name.String()), attaching},
		})
	}
}
