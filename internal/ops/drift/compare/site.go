package drift

import (
	"context"
	"errors"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer/shardset"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// subject is a table with all its partitions, as it should be.
type subject struct {
	family ddl.Family
	group  topology.Group
	// all is every table, for foreign keys to point at.
	all topology.Tables
	// misread is set for a table from format 1.
	misread *misread
}

// subjectsOf returns, without their definitions, the tables that have been cut over.
func subjectsOf(tables topology.Tables) []*subject {
	var subjects []*subject
	owner := map[int32]*subject{}
	for _, m := range ddl.FamilyOf(tables.Where(topology.Table.Active)) {
		sub := owner[m.ParentID]
		if sub == nil {
			sub = &subject{all: tables}
			subjects = append(subjects, sub)
		}
		owner[m.ID], sub.family = sub, append(sub.family, m)
	}
	return subjects
}

// define reads the templates and the placements.
func (s *subject) define(ctx context.Context, q *queries.Queries) error {
	family, err := shardset.ReadTemplates(ctx, q, s.family.Tables())
	if errors.Is(err, verdict.ErrNotFound) {
		return verdict.Problemf("no_template", "A template of %s is missing, so there is nothing to compare it with.", s.root().Name).Err()
	}
	if s.family = family; err == nil && !s.root().Reference() {
		s.group, err = topology.LoadGroup(ctx, q, s.root().GroupID)
	}
	if err != nil {
		return err
	}
	return s.findMisread(ctx, q)
}

func (s *subject) root() ddl.Member { return s.family[0] }

func (s *subject) claims() []string {
	return s.family.ParentsFirst(func(m ddl.Member) []string { return []string{jobs.TableClaim(m.Name)} })
}

// A role is what a table is at one site.
type role int

const (
	// asRouter and asSource are on the coordinator: a distributed table's router, and a reference table itself.
	asRouter role = iota
	asSource
	asShard
	asCopy
	// asFollower is a routing worker's router, or the grants on its copy. It follows the coordinator's.
	asFollower
	// asTemplate is the template itself, with the router's triggers and the views on it. Only a table from format 1 has this site.
	asTemplate
	// asWorker is what a worker's placements rest on: its locale, its keywords and its shared objects.
	asWorker
)

var roleNames = [...]string{asRouter: "router", asSource: "table", asShard: "shard", asCopy: "copy", asFollower: "router", asTemplate: "template", asWorker: "worker"}

func (r role) String() string { return roleNames[r] }

// site is one form of a subject on one node. It is compared, and repaired, as a whole.
type site struct {
	*subject
	node cluster.Node
	role role
	// index is a shard's.
	index    int
	linkRole string
}

// sitesOn returns what a node should hold of the subject.
func (s *subject) sitesOn(c *cluster.Cluster, node cluster.Node) []site {
	at := func(r role, index int) site {
		return site{subject: s, node: node, role: r, index: index, linkRole: c.LinkRole(node.ID)}
	}
	var sites []site
	if node.ID == topology.CoordinatorID && s.misread != nil && len(s.misread.differences) > 0 {
		sites = append(sites, at(asTemplate, 0))
	}
	if node.ID != topology.CoordinatorID && (s.root().Reference() || node.Routing || slices.Contains(s.group.Placements, node.ID)) {
		sites = append(sites, at(asWorker, 0))
	}
	switch reference := s.root().Reference(); {
	case node.ID == topology.CoordinatorID && reference:
		return append(sites, at(asSource, 0))
	case node.ID == topology.CoordinatorID:
		return append(sites, at(asRouter, 0))
	case reference:
		sites = append(sites, at(asCopy, 0))
	}
	for index, holder := range s.group.Placements {
		if holder == node.ID {
			sites = append(sites, at(asShard, index))
		}
	}
	if node.Routing {
		sites = append(sites, at(asFollower, 0))
	}
	return sites
}

// name names a table's form at the site.
func (s site) name(t topology.Table) sqltext.Name {
	switch s.role {
	case asShard:
		return ddl.Shard(t, s.index)
	case asTemplate:
		return ddl.Template(t)
	default:
		return t.Name
	}
}

// outlined reports whether the site's tables are compared with their templates.
func (s site) outlined() bool { return s.placement() || s.role == asRouter || s.role == asSource }

func (s site) placement() bool { return s.role == asShard || s.role == asCopy }

// routed returns the members that have foreign partitions at the site.
func (s site) routed() ddl.Family {
	if s.role != asRouter && s.role != asFollower {
		return nil
	}
	return s.family.Sharded().Leaves()
}

// relations names the site's tables, and all that its routers are made of.
func (s site) relations() []sqltext.Name {
	if s.role == asWorker {
		return nil
	}
	var names []sqltext.Name
	for _, m := range s.family {
		names = append(names, s.name(m.Table))
	}
	for _, m := range s.routed() {
		names = append(names, ddl.BranchNames(m.Table)...)
		for index := range m.Shards {
			names = append(names, ddl.Route(m.Table, index))
		}
	}
	return names
}

// catalogSnapshot is what one node's catalog holds of some sites.
type catalogSnapshot struct {
	relations catalog.Relations
	outlines  catalog.Outlines
	// expressions is read only for tables from format 1.
	expressions map[catalog.Part]catalog.Expression
}

// findSites finds the sites' relations, without a lock.
func findSites(ctx context.Context, q *queries.Queries, sites []site) (catalogSnapshot, error) {
	var names []sqltext.Name
	for _, s := range sites {
		names = append(names, s.relations()...)
	}
	relations, err := catalog.FindAll(ctx, q, names)
	return catalogSnapshot{relations: relations}, err
}

// held reports whether another transaction keeps one of the site's tables from being read.
func (sc *catalogSnapshot) held(s site) bool {
	return s.role != asWorker && slices.ContainsFunc(s.family, func(m ddl.Member) bool { return sc.relations[s.name(m.Table)].Held })
}

// outline reads the definitions of the sites' tables.
func (sc *catalogSnapshot) outline(ctx context.Context, q *queries.Queries, sites []site) (err error) {
	var oids, suspects []uint32
	for _, s := range sites {
		for _, m := range s.family {
			if relation, found := sc.relations[s.name(m.Table)]; found && s.outlined() {
				if oids = append(oids, relation.OID); s.misread != nil && s.role != asSource {
					suspects = append(suspects, relation.OID)
				}
			}
		}
	}
	if len(suspects) > 0 {
		if sc.expressions, err = catalog.ReadExpressions(ctx, q, suspects...); err != nil {
			return err
		}
	}
	sc.outlines, err = catalog.ReadOutlines(ctx, q, oids)
	return err
}

// readSites finds and reads sites, and waits for those that are locked.
func readSites(ctx context.Context, q *queries.Queries, sites ...site) (catalogSnapshot, error) {
	sc, err := findSites(ctx, q, sites)
	if err == nil {
		err = sc.outline(ctx, q, sites)
	}
	return sc, err
}
