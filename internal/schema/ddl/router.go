package ddl

import (
	"fmt"
	"math"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

const (
	// maxFlatPartitions is the most partitions that a router has on one level. Adding one takes time in proportion to their number.
	maxFlatPartitions = 256
	branchSchema      = "shardhelm_route"
	// routesPerDrop bounds the length of one statement.
	routesPerDrop = 500
)

// CreateRouter creates a router with def's columns, defaults and identity, and no partitions yet.
func CreateRouter(router sqltext.Name, t topology.Table, def catalog.Table) []string {
	key := def.PartitionKey
	if key == "" {
		key = "HASH (" + sqltext.Ident(t.Key) + ")"
	}
	create := "CREATE TABLE " + router.String() + " (" + columns(router, def, routerForm) + ") PARTITION BY " + key
	return append(def.WithSearchPath(create), Alter(router, true, columnOptions(def)...)...)
}

// Branches returns how many tables form the second hash level between a router and its foreign partitions, or 0 if it needs none.
func Branches(shards int) int {
	if shards > maxFlatPartitions {
		for n := int(math.Sqrt(float64(shards))); n > 1; n-- {
			if shards%n == 0 {
				return n
			}
		}
	}
	return 0
}

// RouterRelations counts the relations that a statement on a whole router locks.
func RouterRelations(shards int) int { return 1 + Branches(shards) + shards }

func branch(t topology.Table, remainder int) sqltext.Name {
	return sqltext.Name{Schema: branchSchema, Name: fmt.Sprintf("t%d_%d", t.ID, remainder)}
}

// BranchNames names the tables between a router and its foreign partitions.
func BranchNames(t topology.Table) []sqltext.Name {
	if t.Partitioned {
		return nil
	}
	names := make([]sqltext.Name, Branches(t.Shards))
	for r := range names {
		names[r] = branch(t, r)
	}
	return names
}

// CreateRoutes gives a router its foreign partitions. The router must have no
// unique mirror meanwhile. The caller must hold the group's advisory lock.
func CreateRoutes(router sqltext.Name, t topology.Table, placements []topology.NodeID) []string {
	if t.Partitioned {
		return nil
	}
	statements := CreateBranches(router, t)
	for index, node := range placements {
		statements = append(statements, CreateSchema(Route(t, index).Schema), CreateRoute(router, t, index, node))
	}
	return statements
}

// CreateBranches creates the tables between a router and its foreign partitions, if it has any.
func CreateBranches(router sqltext.Name, t topology.Table) []string {
	branches := Branches(t.Shards)
	if t.Partitioned || branches == 0 {
		return nil
	}
	statements := []string{CreateSchema(branchSchema)}
	for r := range branches {
		statements = append(statements, fmt.Sprintf("CREATE TABLE %s PARTITION OF %s FOR VALUES WITH (MODULUS %d, REMAINDER %d) PARTITION BY HASH (%s)",
			branch(t, r), router, branches, r, sqltext.Ident(t.Key)))
	}
	return statements
}

// CreateRoute creates one foreign partition. Its options name neither the remote table nor its columns, so a rename changes no option.
func CreateRoute(router sqltext.Name, t topology.Table, index int, node topology.NodeID) string {
	if branches := Branches(t.Shards); branches > 0 {
		router = branch(t, index%branches)
	}
	return fmt.Sprintf("CREATE FOREIGN TABLE %s PARTITION OF %s FOR VALUES WITH (MODULUS %d, REMAINDER %d) SERVER %s OPTIONS (schema_name %s)",
		Route(t, index), router, t.Shards, index, topology.LinkServer(node), sqltext.Literal(Shard(t, index).Schema))
}

// DropRoutes drops a router's foreign partitions and branches, and leaves their schemas.
func DropRoutes(t topology.Table) []string {
	if t.Partitioned {
		return nil
	}
	var statements, names []string
	for index := range t.Shards {
		if names = append(names, Route(t, index).String()); len(names) == routesPerDrop || index == t.Shards-1 {
			statements, names = append(statements, "DROP FOREIGN TABLE IF EXISTS "+strings.Join(names, ", ")), nil
		}
	}
	for _, name := range BranchNames(t) {
		statements = append(statements, Table.DropIfExists(name))
	}
	return statements
}

// DropRouteSchemas drops those schemas of a table's foreign partitions that are left empty. The caller must hold the group's advisory lock.
func DropRouteSchemas(t topology.Table) []string {
	statements := make([]string, t.Shards)
	for index := range statements {
		statements[index] = DropSchemaIfEmpty(Route(t, index).Schema)
	}
	return statements
}
