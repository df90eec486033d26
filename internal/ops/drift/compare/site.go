package compare

import (
	"context"
	"errors"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer/shardset"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// Table is a distributed or reference table with all its partitions, as it should be.
type Table struct {
	Family ddl.Family
	Group  topology.Group
	// all holds every table in the metadata, so that foreign keys can be resolved.
	all topology.Tables
	// objects are the shared objects that its shards need, and routerObjects those that its routers do too.
	objects, routerObjects []sharedobj.Object
	// format1Faults is set only for a table that was distributed under metadata format 1.
	format1Faults *format1Faults
}

// Tables returns, without their definitions, the tables that have been cut over.
func Tables(all topology.Tables) []*Table {
	var tables []*Table
	owner := map[int32]*Table{}
	for _, m := range ddl.FamilyOf(all.Where(topology.Table.Active)) {
		table := owner[m.ParentID]
		if table == nil {
			table = &Table{all: all}
			tables = append(tables, table)
		}
		owner[m.ID], table.Family = table, append(table.Family, m)
	}
	return tables
}

// ReadDefinition reads the table's templates and placements.
func (s *Table) ReadDefinition(ctx context.Context, q *queries.Queries) error {
	family, err := shardset.ReadTemplates(ctx, q, s.Family.Tables())
	if errors.Is(err, verdict.ErrNotFound) {
		return verdict.Problemf("no_template", "A template of %s is missing, so there is nothing to compare it with.", s.Root().Name).Err()
	}
	if s.Family = family; err == nil && !s.Root().Reference() {
		s.Group, err = topology.LoadGroup(ctx, q, s.Root().GroupID)
	}
	if err != nil {
		return err
	}
	if err := s.readObjects(ctx, q); err != nil {
		return err
	}
	return s.findFormat1Faults(ctx, q)
}

// readObjects leaves out what a change on the coordinator alone has made the table need, which the workers never had.
func (s *Table) readObjects(ctx context.Context, q *queries.Queries) error {
	var templates, routers []uint32
	for _, m := range s.Family {
		if templates = append(templates, m.Def.OID); !m.Reference() {
			routers = append(routers, m.Router)
		}
	}
	recorded, err := q.ListSharedObjects(ctx)
	if err != nil || len(recorded) == 0 {
		return err
	}
	needed := func(tables []uint32) ([]sharedobj.Object, error) {
		objects, err := sharedobj.Needed(ctx, q, tables...)
		return slices.DeleteFunc(objects, func(o sharedobj.Object) bool { return !o.IsAmong(recorded) }), new(verdict.New()).Absorb(err)
	}
	if s.objects, err = needed(templates); err == nil {
		s.routerObjects, err = needed(append(templates, routers...))
	}
	return err
}

// Root returns the table itself, without its partitions.
func (s *Table) Root() ddl.Member { return s.Family[0] }

// Claims returns the job claims on the table and its partitions.
func (s *Table) Claims() []string {
	return s.Family.ParentsFirst(func(m ddl.Member) []string { return []string{jobs.TableClaim(m.Name)} })
}

// A Role is what a table is at one site.
type Role int

// The roles.
const (
	// Router and ReferenceTable are on the coordinator. Shard and Copy are on workers.
	Router Role = iota
	ReferenceTable
	Shard
	Copy
	// RoutingWorker is a routing worker's router, or the grants on its copy. It is compared with the coordinator's.
	RoutingWorker
	// Template is the template itself, with the router's triggers and the views on it. Only a table from format 1 has this site.
	Template
	// Worker is what a worker's placements depend on: its locale, its keywords and its shared objects.
	Worker
)

var roleNames = [...]string{Router: "router", ReferenceTable: "table", Shard: "shard", Copy: "copy", RoutingWorker: "router", Template: "template", Worker: "worker"}

func (r Role) String() string { return roleNames[r] }

// Site is a table in one role on one node. It is compared, and repaired, as a whole.
type Site struct {
	*Table
	Node cluster.Node
	Role Role
	// Index is the shard's index, if the role is Shard.
	Index    int
	linkRole string
}

// SitesOn returns the sites that the table should have on a node.
func (s *Table) SitesOn(c *cluster.Cluster, node cluster.Node) []Site {
	at := func(r Role, index int) Site {
		return Site{Table: s, Node: node, Role: r, Index: index, linkRole: c.LinkRole(node.ID)}
	}
	var sites []Site
	if node.ID == topology.CoordinatorID && s.format1Faults != nil && len(s.format1Faults.differences) > 0 {
		sites = append(sites, at(Template, 0))
	}
	if node.ID != topology.CoordinatorID && (s.Root().Reference() || node.Routing || slices.Contains(s.Group.Placements, node.ID)) {
		sites = append(sites, at(Worker, 0))
	}
	switch reference := s.Root().Reference(); {
	case node.ID == topology.CoordinatorID && reference:
		return append(sites, at(ReferenceTable, 0))
	case node.ID == topology.CoordinatorID:
		return append(sites, at(Router, 0))
	case reference:
		sites = append(sites, at(Copy, 0))
	}
	for index, holder := range s.Group.Placements {
		if holder == node.ID {
			sites = append(sites, at(Shard, index))
		}
	}
	if node.Routing {
		sites = append(sites, at(RoutingWorker, 0))
	}
	return sites
}

// Name returns the name that the table, or one of its partitions, has at the site.
func (s Site) Name(t topology.Table) sqltext.Name {
	switch s.Role {
	case Shard:
		return ddl.Shard(t, s.Index)
	case Template:
		return ddl.Template(t)
	default:
		return t.Name
	}
}

// comparedWithTemplate reports whether the site's tables are compared with their templates.
func (s Site) comparedWithTemplate() bool {
	return s.isPlacement() || s.Role == Router || s.Role == ReferenceTable
}

func (s Site) isPlacement() bool { return s.Role == Shard || s.Role == Copy }

// routedMembers returns the members that have foreign partitions at the site.
func (s Site) routedMembers() ddl.Family {
	if s.Role != Router && s.Role != RoutingWorker {
		return nil
	}
	return s.Family.Sharded().Leaves()
}

// relationNames names the site's tables, and the branches and foreign partitions of its routers.
func (s Site) relationNames() []sqltext.Name {
	if s.Role == Worker {
		return nil
	}
	var names []sqltext.Name
	for _, m := range s.Family {
		names = append(names, s.Name(m.Table))
	}
	for _, m := range s.routedMembers() {
		names = append(names, ddl.BranchNames(m.Table)...)
		for index := range m.Shards {
			names = append(names, ddl.Route(m.Table, index))
		}
	}
	return names
}

// Snapshot is what one node's catalog holds of some sites.
type Snapshot struct {
	relations catalog.Relations
	outlines  catalog.Outlines
	// expressions is read only for tables from format 1.
	expressions map[catalog.Part]catalog.Expression
}

// FindSites finds the sites' relations, without a lock.
func FindSites(ctx context.Context, q *queries.Queries, sites []Site) (Snapshot, error) {
	var names []sqltext.Name
	for _, s := range sites {
		names = append(names, s.relationNames()...)
	}
	relations, err := catalog.FindAll(ctx, q, names)
	return Snapshot{relations: relations}, err
}

// Locked reports whether another transaction keeps one of the site's tables from being read.
func (snapshot *Snapshot) Locked(s Site) bool {
	return s.Role != Worker && slices.ContainsFunc(s.Family, func(m ddl.Member) bool { return snapshot.relations[s.Name(m.Table)].Held })
}

// ReadDefinitions reads the definitions of the sites' tables.
func (snapshot *Snapshot) ReadDefinitions(ctx context.Context, q *queries.Queries, sites []Site) (err error) {
	var oids, fromFormat1 []uint32
	for _, s := range sites {
		for _, m := range s.Family {
			if relation, found := snapshot.relations[s.Name(m.Table)]; found && s.comparedWithTemplate() {
				if oids = append(oids, relation.OID); s.format1Faults != nil && s.Role != ReferenceTable {
					fromFormat1 = append(fromFormat1, relation.OID)
				}
			}
		}
	}
	if len(fromFormat1) > 0 {
		if snapshot.expressions, err = catalog.ReadExpressions(ctx, q, fromFormat1...); err != nil {
			return err
		}
	}
	snapshot.outlines, err = catalog.ReadOutlines(ctx, q, oids)
	return err
}

// ReadSites finds and reads sites, and waits for those that are locked.
func ReadSites(ctx context.Context, q *queries.Queries, sites ...Site) (Snapshot, error) {
	snapshot, err := FindSites(ctx, q, sites)
	if err == nil {
		err = snapshot.ReadDefinitions(ctx, q, sites)
	}
	return snapshot, err
}
