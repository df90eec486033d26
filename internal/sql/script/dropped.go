package script

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Dropped is what a DROP statement names.
type Dropped struct {
	Relations []sqltext.Name
	// Objects holds types, functions and all else that is neither a relation nor a part of one.
	Objects []sqltext.Name
	// OwnedBy holds the roles of DROP OWNED. The current role is "".
	OwnedBy []string
}

func (st *Statement) dropped(node proto.Message) (dropped Dropped) {
	switch node := node.(type) {
	case *pg.DropOwnedStmt:
		for _, role := range node.GetRoles() {
			dropped.OwnedBy = append(dropped.OwnedBy, role.GetRoleSpec().GetRolename())
		}
	case *pg.DropStmt:
		switch kind := node.GetRemoveType(); {
		case kind == pg.ObjectType_OBJECT_INDEX, kind == pg.ObjectType_OBJECT_SCHEMA, slices.Contains(partTypes, kind):
		case slices.Contains(relationTypes, kind):
			dropped.Relations = distinct(slices.Clone(st.Targets))
		default:
			for _, object := range node.GetObjects() {
				if parts := objectParts(object); len(parts) > 0 {
					dropped.Objects = append(dropped.Objects, nameOf(parts))
				}
			}
		}
	}
	return dropped
}
