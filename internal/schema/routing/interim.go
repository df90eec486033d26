package routing

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// An interim table stands on a routing worker while a table's rows are on the
// coordinator, and forwards to it. So clients can work there all through a job.

// GrantToLink returns the statements that let routing workers reach the wanted tables on the coordinator.
func (u *Update) GrantToLink(linkRole string) []string {
	return append([]string{sqltext.AdvisoryLock("grants to the link")}, u.wanted.Sharded().Leaves().ParentsFirst(func(m ddl.Member) []string {
		return []string{
			"GRANT USAGE ON SCHEMA " + sqltext.Ident(m.Name.Schema) + " TO " + linkRole,
			"GRANT " + strings.Join(usage, ", ") + " ON " + m.Name.String() + " TO " + linkRole,
		}
	})...)
}

// CreateInterim creates the wanted tables' interim tables on a worker.
func (u *Update) CreateInterim(ctx context.Context, conn *cluster.Conn) error {
	roles, err := u.check(ctx, conn)
	if err != nil {
		return err
	}
	live := u.wanted.Sharded()
	interim := adaptAll(live)
	for _, m := range interim {
		for i, c := range m.Def.Columns {
			if refusesValues(live, m, c.Name) {
				leaveToCoordinator(m.Def.Columns, i)
			}
		}
	}
	return conn.Run(ctx, slices.Concat(interim.ParentsFirst(func(m ddl.Member) []string {
		create := ddl.CreateRouter(m.Name, m.Table, m.Def)
		// Each partition gets its own: a foreign table onto a partitioned table updates the wrong rows.
		if !m.Partitioned {
			create = m.Def.WithSearchPath(fmt.Sprintf("CREATE FOREIGN TABLE %s (%s) SERVER %s", m.Name, ddl.ColumnList(m.Def), topology.LinkServer(topology.CoordinatorID)))
		}
		return slices.Concat([]string{sharedobj.CopySchema(m.Name.Schema)}, create, regrant(m.Name, nil, roles.wanted(m)))
	}), interim.AttachPartitions(ddl.OwnName))...)
}

// leaveToCoordinator declares a column generated, for which the link sends DEFAULT. No
// generated column may use another, so those that do are left to the coordinator as well.
func leaveToCoordinator(columns []catalog.Column, index int) {
	for i, c := range columns {
		if c.IsGenerated() && strings.Contains(c.Expression, sqltext.Ident(columns[index].Name)) {
			columns[i].Generated, columns[i].Expression = "s", "NULL"
		}
	}
	columns[index].Generated, columns[index].Expression = "s", "0"
}

// refusesValues reports whether a column is an identity that is always generated, where m's rows are stored.
func refusesValues(family ddl.Family, m ddl.Member, column string) bool {
	for m.Partitioned {
		i := slices.IndexFunc(family, func(partition ddl.Member) bool { return partition.ParentID == m.ID })
		if i < 0 {
			return false
		}
		m = family[i]
	}
	stored, _ := family.Find(m.ID)
	c, _ := stored.Def.Column(column)
	return c.Identity == "a"
}

// LockInterim returns the statements that stop a routing worker's clients. LOCK does not take a foreign table.
func LockInterim(members ddl.Family) []string {
	return members.Sharded().ParentsFirst(func(m ddl.Member) []string {
		return []string{"ALTER TABLE " + m.Name.String() + " OWNER TO CURRENT_USER"}
	})
}

// DropInterim returns the statements that drop the members' interim tables.
// With cascade, views that were made on them go too.
func DropInterim(members ddl.Family, cascade bool) []string {
	behavior := ""
	if cascade {
		behavior = " CASCADE"
	}
	return members.Sharded().ChildrenFirst(func(m ddl.Member) []string {
		if m.Partitioned {
			return []string{"DROP TABLE IF EXISTS " + m.Name.String() + behavior}
		}
		return []string{"DROP FOREIGN TABLE IF EXISTS " + m.Name.String() + behavior}
	})
}

// Stage builds the wanted routers on a worker out of sight, and returns the statements that put them in place of the interim tables.
func (u *Update) Stage(ctx context.Context, conn *cluster.Conn, staged ddl.NameFunc) ([]string, error) {
	roles, err := u.check(ctx, conn)
	if err != nil {
		return nil, err
	}
	want := adaptAll(u.wanted.Sharded())
	w := Work{Build: append(want.ParentsFirst(func(m ddl.Member) []string {
		return append([]string{ddl.CreateSchema(staged(m.Table).Schema)}, u.createRouter(staged(m.Table), m)...)
	}), want.AttachPartitions(staged)...)}
	for _, m := range slices.Backward(want) {
		w.dress(staged(m.Table), m, catalog.Table{}, true, roles)
	}
	return append(DropInterim(want, false), want.ParentsFirst(func(m ddl.Member) []string {
		return []string{
			"ALTER TABLE " + staged(m.Table).String() + " SET SCHEMA " + sqltext.Ident(m.Name.Schema),
			ddl.DropSchemaIfEmpty(staged(m.Table).Schema),
		}
	})...), conn.Run(ctx, w.Build...)
}

// GrantOnCopies lets a routing worker's clients read its copies of the wanted reference tables.
func (u *Update) GrantOnCopies(ctx context.Context, conn *cluster.Conn) error {
	roles, err := readRoles(ctx, conn)
	if err != nil {
		return err
	}
	var w Work
	w.grantCopies(nil, u.wanted.References(), roles)
	return conn.Run(ctx, w.Build...)
}
