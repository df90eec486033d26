package compare

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// wrongRoutes returns a difference for each foreign partition that does not lead to its shard.
func (snapshot *Snapshot) wrongRoutes(s Site) []Difference {
	var wrong []Difference
	for _, m := range s.routedMembers() {
		for index, node := range s.Group.Placements {
			route, found := snapshot.relations[ddl.Route(m.Table, index)]
			var fault string
			switch {
			case !found:
				fault = "is missing"
			case route.PartitionBound != fmt.Sprintf("FOR VALUES WITH (modulus %d, remainder %d)", m.Shards, index):
				fault = "is detached, or has other bounds"
			case route.Server != topology.LinkServer(node) || !leadsTo(route.ForeignOptions, ddl.Shard(m.Table, index).Schema, m.Name.Name):
				fault = "leads elsewhere"
			case slices.ContainsFunc(m.Def.Constraints, func(c catalog.Constraint) bool { return !c.Valid && slices.Contains(route.ValidChecks, c.Name) }):
				fault = "takes a NOT VALID check as valid, which hides the rows that break it"
			default:
				continue
			}
			wrong = append(wrong, Difference{Table: m.Name, Message: fmt.Sprintf("The foreign partition for shard %d %s.", index, fault)})
		}
	}
	return wrong
}

// compareRoutes adds the coordinator's foreign partitions to its result. They are all created again if one is wrong, and also around a change of
// columns, which PostgreSQL does not always allow while they exist.
func (snapshot *Snapshot) compareRoutes(p *Result) {
	wrong := snapshot.wrongRoutes(p.Site)
	if len(wrong) == 0 && !p.ChangesColumns() {
		return
	}
	p.Differences = append(p.Differences, wrong...)
	last := &p.Differences[len(p.Differences)-1]
	for position, m := range p.Family {
		// These mirrors must be absent while foreign partitions are created.
		for _, mirror := range ddl.Mirrors(m.Name, m.Def) {
			if mirror.Unique || mirror.Unvalidated {
				last.fixes = append(last.fixes, fix{dropParts, position, []string{mirror.Drop}})
				if !slices.Contains(p.Statements(attach), mirror.Add[0]) {
					last.fixes = append(last.fixes, fix{addParts, position, mirror.Add})
				}
			}
		}
		create := slices.Concat([]string{sqltext.AdvisoryLock(ddl.GroupLock(m.GroupID))},
			ddl.CreateRoutes(m.Name, m.Table, p.Group.Placements), []string{ddl.SyncRouteOwners(m.Name)})
		last.fixes = append(last.fixes, fix{dropRoutes, position, ddl.DropRoutes(m.Table)}, fix{createRoutes, position, create})
	}
}

// ReadRouters reads the coordinator's routers, with which those of routing workers are compared.
func (s *Table) ReadRouters(ctx context.Context, q *queries.Queries) (*routing.Update, error) {
	return routing.NewUpdate(ctx, q, s.Family.Tables(), s.Family.Tables())
}

// CompareRouter compares a routing worker's router with the coordinator's. The connection must be in a transaction.
func (snapshot *Snapshot) CompareRouter(ctx context.Context, conn *cluster.Conn, s Site, routers *routing.Update) (Result, error) {
	p, root := Result{Site: s}, s.Root()
	if _, found := snapshot.relations[root.Name]; !found && root.Reference() {
		return p, nil // The missing copy is reported at the copy's own site.
	}
	work, err := routers.Plan(ctx, conn)
	if refusal, refused := errors.AsType[*verdict.RefusedError](err); refused {
		p.Differences = []Difference{{Table: root.Name, Message: "Something on the worker stands in its router's way.", obstacle: refusal.Error()}}
		return p, nil
	}
	if err != nil {
		return p, err
	}
	if snapshot.relations[root.Name].Kind == catalog.Partitioned {
		if p.Differences = snapshot.wrongRoutes(s); len(p.Differences) > 0 {
			// The router is only dropped here. The repair's next comparison finds it missing, and builds it.
			drop := s.Family.ChildrenFirst(func(m ddl.Member) []string {
				return append(ddl.DropRoutes(m.Table), ddl.Table.DropIfExists(m.Name))
			})
			p.Differences[0].fixes = []fix{{stage: dropRoutes, statements: drop}}
			return p, nil
		}
	}
	d := Difference{Table: root.Name, Message: "The router differs from the coordinator's.", fixes: []fix{{stage: addParts, statements: work.All()}}}
	if root.Reference() {
		d.Message = "The copy's grants differ from the table's."
	}
	if len(work.All()) > 0 {
		p.Differences = []Difference{d}
	}
	return p, nil
}

// leadsTo reports whether a foreign table's options name the given table. Any others only tune it.
func leadsTo(options []string, schema, table string) bool {
	return slices.Contains(options, "schema_name="+schema) && !slices.ContainsFunc(options, func(option string) bool {
		named, found := strings.CutPrefix(option, "table_name=")
		return found && named != table
	})
}
