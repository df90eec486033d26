package readiness

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// checkSurroundings refuses a table that is part of something else, or not the console's to change.
func (s *survey) checkSurroundings(ctx context.Context) error {
	for _, m := range s.members {
		for _, t := range m.family {
			around, err := s.conn.Q.DescribeSurroundings(ctx, t.OID)
			if err != nil {
				return err
			}
			if around.IsPartition && t.Name == m.Name {
				s.refuse(verdict.Problemf("partition", "%s is a partition of %s. Name the topmost table, which takes all its partitions along.",
					t.Name, around.Parents[0]).At(m.field()))
			}
			if around.Subscribed {
				s.refuse(verdict.Problemf("subscribed", "A subscription writes to %s, and its rows would not reach the workers. "+
					"Take the table out of the publication at the source, and refresh the subscription.", t.Name))
			}
			if around.Extension != "" {
				s.refuse(verdict.Problemf("extension_member", "%s belongs to extension %s, whose updates would not reach the workers.",
					t.Name, sqltext.Ident(around.Extension)))
			}
			s.checkInheritance(t, around)
			s.checkRights(t.Name, t.Owner, around.Owned && (around.CanGive || m.Reference()), around.CanCreateBeside || m.Reference())
		}
	}
	return nil
}

func (s *survey) checkInheritance(t catalog.Table, around queries.DescribeSurroundingsRow) {
	if around.IsPartition || t.Kind == catalog.Partitioned {
		return
	}
	refuse := func(child, parent string) {
		s.refuse(verdict.Problemf("inheritance", "%s inherits from %s, and a distributed table can be neither parent nor child.", child, parent).
			WithFix(giveUp("seeing the child's rows in the parent", "ALTER TABLE "+child+" NO INHERIT "+parent)))
	}
	for _, parent := range around.Parents {
		refuse(t.Name.String(), parent)
	}
	for _, child := range around.Children {
		refuse(child, t.Name.String())
	}
}

// checkRights refuses a table or a view that the console may not replace.
func (s *survey) checkRights(name sqltext.Name, owner string, owned, canCreateBeside bool) {
	role, schema := sqltext.Ident(s.server.Role), sqltext.Ident(name.Schema)
	if !owned {
		grant := "GRANT " + sqltext.Ident(owner) + " TO " + role
		if cluster.Major(s.server.VersionNumber) >= 16 {
			grant += " WITH INHERIT TRUE, SET TRUE"
		}
		s.refuse(verdict.Problemf("ownership", "%s belongs to role %s, and the console's role %s may not act as that role. "+
			"Grant it that role, or choose another owner.", name, sqltext.Ident(owner), role).
			WithAdminFix(grant + ";"))
	}
	if !canCreateBeside {
		s.refuse(verdict.Problemf("privilege", "The console's role %s may not create objects in schema %s of the coordinator.", role, schema).
			WithAdminFix("GRANT USAGE, CREATE ON SCHEMA " + schema + " TO " + role + ";"))
	}
}
