package routing

import (
	"context"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// routedPrivileges are the privileges that are copied to a routing worker. Ownership is not: its routers belong to the console.
var routedPrivileges = []string{"SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE"}

// roles holds the roles that exist on one worker, and the one as which the console signs in there.
type roles struct {
	existing []string
	console  string
}

func readRoles(ctx context.Context, conn *cluster.Conn) (roles, error) {
	existing, err := conn.Q.ListRoles(ctx)
	return roles{existing: existing, console: conn.Config().User}, err
}

func (r roles) has(role string) bool { return role == "" || slices.Contains(r.existing, role) }

// managedGrants returns those of a table's grants that are kept equal on the coordinator and on routing workers.
func (r roles) managedGrants(def catalog.Table) []catalog.Grant {
	return slices.DeleteFunc(slices.Clone(def.Grants), func(g catalog.Grant) bool {
		return g.Grantee == r.console || strings.HasPrefix(g.Grantee, topology.LinkRolePrefix) || !slices.Contains(routedPrivileges, g.Privilege)
	})
}

// wanted returns the grants that a table's router or copy should have.
func (r roles) wantedGrants(m ddl.Member) []catalog.Grant {
	def := m.Def
	if !def.HasGrants {
		def.Grants = slices.Clone(def.Grants)
		for _, privilege := range routedPrivileges {
			def.Grants = append(def.Grants, catalog.Grant{Grantee: def.Owner, Privilege: privilege})
		}
	}
	var grants []catalog.Grant
	for _, g := range r.managedGrants(def) {
		if g.Grantable = false; r.has(g.Grantee) && (!m.Reference() || g.Privilege == "SELECT") && !slices.Contains(grants, g) {
			grants = append(grants, g)
		}
	}
	return grants
}

// regrant revokes and grants everything again at any difference, since revoking a privilege on a table also revokes it on the columns.
func regrant(table sqltext.Name, have, want []catalog.Grant) []string {
	if len(have) == len(want) && !slices.ContainsFunc(want, func(g catalog.Grant) bool { return !slices.Contains(have, g) }) {
		return nil
	}
	return ddl.Regrant(table, "", ddl.Privileges{Grants: have}, ddl.Privileges{Grants: want})
}
