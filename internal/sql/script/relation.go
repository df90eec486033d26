package script

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

func (st *Statement) createTable(node *pg.CreateStmt) CreateTable {
	create := CreateTable{Table: st.target(node.GetRelation()), Partition: node.GetPartbound() != nil, IfNotExists: node.GetIfNotExists()}
	for _, parent := range node.GetInhRelations() {
		create.Parents = append(create.Parents, st.target(parent.GetRangeVar()))
	}
	return create
}

// subject records the relation in an object's name as a target, and returns it with the name of its part.
func (st *Statement) subject(kind pg.ObjectType, object *pg.Node) (relation sqltext.Name, part string) {
	switch parts := objectParts(object); {
	case slices.Contains(relationTypes, kind):
		return st.namedTarget(nameOf(parts)), ""
	case slices.Contains(partTypes, kind) && len(parts) > 1:
		return st.namedTarget(nameOf(parts[:len(parts)-1])), parts[len(parts)-1]
	}
	return sqltext.Name{}, ""
}

func (st *Statement) drop(node *pg.DropStmt) Command {
	var table sqltext.Name
	var part string
	for _, object := range node.GetObjects() {
		table, part = st.subject(node.GetRemoveType(), object)
	}
	switch kind := node.GetRemoveType(); kind {
	case pg.ObjectType_OBJECT_TABLE, pg.ObjectType_OBJECT_INDEX:
		return Drop{Names: st.Targets, Index: kind == pg.ObjectType_OBJECT_INDEX, IfExists: node.GetMissingOk(), Concurrent: node.GetConcurrent()}
	case pg.ObjectType_OBJECT_SCHEMA:
		return DropSchemas{Names: words(node.GetObjects())}
	case pg.ObjectType_OBJECT_TRIGGER, pg.ObjectType_OBJECT_RULE:
		return DropOrRenameTrigger{Table: table, Name: part, Rule: kind == pg.ObjectType_OBJECT_RULE}
	case pg.ObjectType_OBJECT_FUNCTION, pg.ObjectType_OBJECT_ROUTINE:
		var drop DropFunctions
		for _, object := range node.GetObjects() {
			if len(object.GetObjectWithArgs().GetObjargs()) == 0 {
				drop.Plain = append(drop.Plain, nameOf(objectParts(object)))
			}
		}
		return drop
	default:
		return Definition{}
	}
}

var parts = map[pg.ObjectType]Part{
	pg.ObjectType_OBJECT_TABLE: Whole, pg.ObjectType_OBJECT_INDEX: Whole,
	pg.ObjectType_OBJECT_COLUMN: Column, pg.ObjectType_OBJECT_TABCONSTRAINT: Constraint,
}

func (st *Statement) rename(node *pg.RenameStmt) Command {
	if node.GetRenameType() == pg.ObjectType_OBJECT_SCHEMA {
		return RenameSchema{From: node.GetSubname(), To: node.GetNewname()}
	}
	if node.GetRelation() == nil {
		return Definition{}
	}
	relation := st.target(node.GetRelation())
	if part, known := parts[node.GetRenameType()]; known {
		return Rename{Relation: relation, Part: part, From: node.GetSubname(), To: node.GetNewname()}
	}
	if kind := node.GetRenameType(); kind == pg.ObjectType_OBJECT_TRIGGER || kind == pg.ObjectType_OBJECT_RULE {
		return DropOrRenameTrigger{Table: relation, Name: node.GetSubname(), To: node.GetNewname(), Rule: kind == pg.ObjectType_OBJECT_RULE}
	}
	return Definition{}
}

func (st *Statement) comment(node *pg.CommentStmt) Command {
	relation, name := st.subject(node.GetObjtype(), node.GetObject())
	part, known := parts[node.GetObjtype()]
	if !known || relation.Name == "" {
		return Definition{}
	}
	return Comment{Relation: relation, Part: part, Name: name, Text: node.GetComment(), Index: node.GetObjtype() == pg.ObjectType_OBJECT_INDEX}
}

func (st *Statement) maintain(node proto.Message) Maintain {
	var m Maintain
	switch node := node.(type) {
	case *pg.VacuumStmt:
		m.Analyzes, m.Rewrites = !node.GetIsVacuumcmd() || enabled(node.GetOptions(), "analyze"), enabled(node.GetOptions(), "full")
	case *pg.ReindexStmt:
		m.Reindexes, m.Concurrent = true, enabled(node.GetParams(), "concurrently")
	case *pg.ClusterStmt:
		m.Clusters, m.Rewrites = true, true
	}
	vacuum, _ := node.(*pg.VacuumStmt)
	m.Transactional = !vacuum.GetIsVacuumcmd() && !m.Concurrent
	st.Targets = st.Relations
	src, verb := st.src, st.span
	if len(st.replaceables) > 0 {
		verb.to = st.replaceables[0].span.from
	}
	m.Verb = src.slice(verb)
	for _, h := range st.replaceables {
		rest := span{h.span.to, src.find(span{h.span.to, st.span.to}, ",")}
		m.Subjects = append(m.Subjects, Subject{Name: h.relation, Rest: src.slice(rest)})
	}
	return m
}

func (st *Statement) target(relation *pg.RangeVar) sqltext.Name {
	return st.namedTarget(relationName(relation))
}

func (st *Statement) namedTarget(name sqltext.Name) sqltext.Name {
	st.Targets, st.Relations = append(st.Targets, name), append(st.Relations, name)
	return name
}
