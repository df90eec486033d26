package drift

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

// strayRoutes returns a difference for each foreign partition that does not lead to its shard.
func (sc *catalogSnapshot) strayRoutes(s site) []difference {
	var strays []difference
	for _, m := range s.routed() {
		for index, node := range s.group.Placements {
			route, found := sc.relations[ddl.Route(m.Table, index)]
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
			strays = append(strays, difference{table: m.Name, message: fmt.Sprintf("The foreign partition for shard %d %s.", index, fault)})
		}
	}
	return strays
}

// compareRoutes adds the coordinator's foreign partitions to its patch. They are all made anew if one is
// astray, and around a change of columns, which PostgreSQL does not always allow in their presence.
func (sc *catalogSnapshot) compareRoutes(p *patch) {
	strays := sc.strayRoutes(p.site)
	if len(strays) == 0 && !p.changesColumns() {
		return
	}
	p.differences = append(p.differences, strays...)
	last := &p.differences[len(p.differences)-1]
	for position, m := range p.family {
		// These mirrors must be absent while foreign partitions are created.
		for _, mirror := range ddl.Mirrors(m.Name, m.Def) {
			if mirror.Unique || mirror.Unvalidated {
				last.fixes = append(last.fixes, fix{dropParts, position, []string{mirror.Drop}})
				if !slices.Contains(p.statements(attach), mirror.Add[0]) {
					last.fixes = append(last.fixes, fix{addParts, position, mirror.Add})
				}
			}
		}
		create := slices.Concat([]string{sqltext.AdvisoryLock(ddl.GroupLock(m.GroupID))},
			ddl.CreateRoutes(m.Name, m.Table, p.group.Placements), []string{ddl.SyncRouteOwners(m.Name)})
		last.fixes = append(last.fixes, fix{dropRoutes, position, ddl.DropRoutes(m.Table)}, fix{createRoutes, position, create})
	}
}

// readLead reads the coordinator's routers, which routing workers follow.
func (s *subject) readLead(ctx context.Context, q *queries.Queries) (*routing.Update, error) {
	return routing.NewUpdate(ctx, q, s.family.Tables(), s.family.Tables())
}

// follow compares a routing worker's router with the coordinator's. It needs a transaction.
func (sc *catalogSnapshot) follow(ctx context.Context, conn *cluster.Conn, s site, lead *routing.Update) (patch, error) {
	p, root := patch{site: s}, s.root()
	if _, found := sc.relations[root.Name]; !found && root.Reference() {
		return p, nil // the missing copy is the difference
	}
	work, err := lead.Plan(ctx, conn)
	if refusal, refused := errors.AsType[*verdict.RefusedError](err); refused {
		p.differences = []difference{{table: root.Name, message: "Something on the worker stands in its router's way.", obstacle: refusal.Error()}}
		return p, nil
	}
	if err != nil {
		return p, err
	}
	if sc.relations[root.Name].Kind == catalog.Partitioned {
		if p.differences = sc.strayRoutes(s); len(p.differences) > 0 {
			// Once it is gone, the next look finds it missing, and builds it.
			drop := s.family.ChildrenFirst(func(m ddl.Member) []string {
				return append(ddl.DropRoutes(m.Table), "DROP TABLE IF EXISTS "+m.Name.String())
			})
			p.differences[0].fixes = []fix{{stage: dropRoutes, statements: drop}}
			return p, nil
		}
	}
	d := difference{table: root.Name, message: "The router differs from the coordinator's.", fixes: []fix{{stage: addParts, statements: work.All()}}}
	if root.Reference() {
		d.message = "The copy's grants differ from the table's."
	}
	if len(work.All()) > 0 {
		p.differences = []difference{d}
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
