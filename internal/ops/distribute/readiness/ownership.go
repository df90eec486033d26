package readiness

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// checkOwnership refuses a table that belongs to a parent table, a subscription or an extension, or that the console may not change.
func (s *survey) checkOwnership(ctx context.Context) error {
	for m, t := range definitions(s.members...) {
		relations, err := s.conn.Q.DescribeTableContext(ctx, t.OID)
		if err != nil {
			return err
		}
		if relations.IsPartition && t.Name == m.Name {
			s.refuse(verdict.Problemf("partition", "%s is a partition of %s. Name the topmost table, which takes all its partitions along.",
				t.Name, relations.Parents[0]).At(m.field()))
		}
		if relations.Subscribed {
			s.refuse(verdict.Problemf("subscribed", "A subscription writes to %s, and its rows would not reach the workers. "+
				"Take the table out of the publication at the source, and refresh the subscription.", t.Name))
		}
		if relations.Extension != "" {
			s.refuse(verdict.Problemf("extension_member", "%s belongs to extension %s, whose updates would not reach the workers.",
				t.Name, sqltext.Ident(relations.Extension)))
		}
		s.checkInheritance(t, relations)
		s.checkRights(t.Name, t.Owner, relations.Owned && (relations.CanGive || m.Reference()), relations.CanCreateBeside || m.Reference())
	}
	return nil
}

func (s *survey) checkInheritance(t catalog.Table, relations queries.DescribeTableContextRow) {
	if relations.IsPartition || t.Kind == catalog.Partitioned {
		return
	}
	refuse := func(child, parent string) {
		s.refuse(verdict.Problemf("inheritance", "%s inherits from %s, and a distributed table can be neither parent nor child.", child, parent).
			WithFix(lossyFix("seeing the child's rows in the parent", ddl.FixInheritance(child, parent))))
	}
	for _, parent := range relations.Parents {
		refuse(t.Name.String(), parent)
	}
	for _, child := range relations.Children {
		refuse(child, t.Name.String())
	}
}

// checkRights refuses a table or a view that the console may not replace.
func (s *survey) checkRights(name sqltext.Name, owner string, owned, canCreateBeside bool) {
	role, schema := sqltext.Ident(s.server.Role), sqltext.Ident(name.Schema)
	if !owned {
		s.refuse(verdict.Problemf("ownership", "%s belongs to role %s, and the console's role %s may not act as that role. "+
			"Grant it that role, or choose another owner.", name, sqltext.Ident(owner), role).
			WithAdminFix(statements(ddl.FixOwnership(owner, s.server.Role, cluster.Major(s.server.VersionNumber) >= 16))))
	}
	if !canCreateBeside {
		s.refuse(verdict.Problemf("privilege", "The console's role %s may not create objects in schema %s of the coordinator.", role, schema).
			WithAdminFix(statements(ddl.GrantSchemaPrivileges("USAGE, CREATE", name.Schema, s.server.Role))))
	}
}
