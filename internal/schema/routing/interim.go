package routing

import (
	"context"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// While a job distributes a table, its rows are still on the coordinator. Each routing worker has an interim
// table meanwhile, a foreign table that forwards there, so that its clients can work all through the job.

// GrantToLink returns the statements that let routing workers reach the wanted tables on the coordinator.
func (u *Update) GrantToLink(linkRole string) []string {
	return append([]string{sqltext.AdvisoryLock("grants to the link")}, u.wanted.Sharded().Leaves().ParentsFirst(func(m ddl.Member) []string {
		return ddl.GrantTableUse(m.Name, routedPrivileges, linkRole)
	})...)
}

// CreateInterim creates the wanted tables' interim tables on a worker.
func (u *Update) CreateInterim(ctx context.Context, conn *cluster.Conn) error {
	roles, err := u.check(ctx, conn)
	if err != nil {
		return err
	}
	live := u.wanted.Sharded()
	interim := allForWorker(live)
	for _, m := range interim {
		for i, c := range m.Def.Columns {
			if isAlwaysIdentity(live, m, c.Name) {
				leaveToCoordinator(m.Def.Columns, i)
			}
		}
	}
	return conn.Run(ctx, slices.Concat(interim.ParentsFirst(func(m ddl.Member) []string {
		create := ddl.CreateRouter(m.Name, m.Table, m.Def)
		// Each partition gets its own: a foreign table onto a partitioned table updates the wrong rows.
		if !m.Partitioned {
			create = ddl.CreateInterimTable(m.Name, m.Def)
		}
		return slices.Concat([]string{sharedobj.CopySchema(m.Name.Schema)}, create, regrant(m.Name, nil, roles.wantedGrants(m)))
	}), interim.AttachPartitions(ddl.OwnName))...)
}

// leaveToCoordinator declares a column generated, so that postgres_fdw sends DEFAULT for it. A generated column may not use another, so those
// that use this one get a constant expression too.
func leaveToCoordinator(columns []catalog.Column, index int) {
	for i, c := range columns {
		if c.IsGenerated() && strings.Contains(c.Expression, sqltext.Ident(columns[index].Name)) {
			columns[i].Generated, columns[i].Expression = "s", "NULL"
		}
	}
	columns[index].Generated, columns[index].Expression = "s", "0"
}

// isAlwaysIdentity reports whether a column is GENERATED ALWAYS AS IDENTITY in the table that stores m's rows.
func isAlwaysIdentity(family ddl.Family, m ddl.Member, column string) bool {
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

// LockInterim returns the statements that lock a routing worker's clients out of the members' interim tables.
func LockInterim(members ddl.Family) []string {
	return members.Sharded().ParentsFirst(func(m ddl.Member) []string { return []string{ddl.LockInterimTable(m.Name)} })
}

// DropInterim returns the statements that drop the members' interim tables.
// With cascade, views that were made on them go too.
func DropInterim(members ddl.Family, cascade bool) []string {
	return members.Sharded().ChildrenFirst(func(m ddl.Member) []string {
		drop := ddl.ForeignTable.DropIfExists(m.Name)
		if m.Partitioned {
			drop = ddl.Table.DropIfExists(m.Name)
		}
		if cascade {
			drop = ddl.Cascade(drop)
		}
		return []string{drop}
	})
}

// Stage builds the wanted routers in a worker's staging schemas, and returns the statements that put them in place of the interim tables.
func (u *Update) Stage(ctx context.Context, conn *cluster.Conn, staged ddl.NameFunc) ([]string, error) {
	want := u.wanted.Sharded()
	place, err := u.stage(ctx, conn, want, staged)
	return append(DropInterim(want, false), place...), err
}

// Restage is Stage for tables that have routers on the worker, with another key or other shards.
func (u *Update) Restage(ctx context.Context, conn *cluster.Conn, staged ddl.NameFunc) ([]string, error) {
	want := u.wanted.Provisional()
	for i, m := range want {
		if !m.Partitioned {
			want[i].Def.PartitionKey = ""
		}
	}
	place, err := u.stage(ctx, conn, want, staged)
	return slices.Concat(want.ChildrenFirst(func(m ddl.Member) []string { return []string{ddl.Table.DropIfExists(m.Name)} }), place, u.wanted.NameBranches()), err
}

func (u *Update) stage(ctx context.Context, conn *cluster.Conn, want ddl.Family, staged ddl.NameFunc) (place []string, err error) {
	roles, err := u.check(ctx, conn)
	if err != nil {
		return nil, err
	}
	want = allForWorker(want)
	w := Work{Build: append(want.ParentsFirst(func(m ddl.Member) []string {
		return append([]string{ddl.CreateSchema(staged(m.Table).Schema)}, u.createRouter(staged(m.Table), m)...)
	}), want.AttachPartitions(staged)...)}
	for _, m := range slices.Backward(want) {
		w.addParts(staged(m.Table), m, catalog.Table{}, true, roles)
	}
	return want.ParentsFirst(func(m ddl.Member) []string {
		return []string{ddl.Table.SetSchema(staged(m.Table), m.Name.Schema), ddl.DropSchemaIfEmpty(staged(m.Table).Schema)}
	}), conn.Run(ctx, w.Build...)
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
