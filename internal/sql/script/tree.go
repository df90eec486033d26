package script

import (
	"reflect"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// walk visits a tree from its root, and goes below a node only if visit returns true.
func walk(root proto.Message, visit func(proto.Message) bool) {
	walkValue(reflect.ValueOf(root), visit)
}

// walkValue uses package reflect, which is several times as fast here as protobuf's own reflection.
func walkValue(value reflect.Value, visit func(proto.Message) bool) {
	switch kind := value.Kind(); {
	case kind == reflect.Interface:
		walkValue(value.Elem(), visit)
	case kind == reflect.Slice:
		for i := range value.Len() {
			walkValue(value.Index(i), visit)
		}
	case kind == reflect.Pointer && !value.IsNil():
		// The struct that holds one choice of a oneof is not a node.
		if node, isNode := reflect.TypeAssert[proto.Message](value); isNode && !visit(node) {
			return
		}
		fields := value.Elem()
		for i := range fields.NumField() { //nolint:modernize // Value.Fields also describes each field, which allocates
			walkValue(fields.Field(i), visit)
		}
	}
}

// unwrap returns what a node holds, or nil.
func unwrap(node *pg.Node) proto.Message {
	message := node.ProtoReflect()
	field := message.WhichOneof(message.Descriptor().Oneofs().Get(0))
	if field == nil {
		return nil
	}
	return message.Get(field).Message().Interface()
}

// collect returns every node of one type in a tree.
func collect[T proto.Message](root proto.Message) []T {
	var found []T
	walk(root, func(node proto.Message) bool {
		if match, ok := node.(T); ok {
			found = append(found, match)
		}
		return true
	})
	return found
}

func relationName(relation *pg.RangeVar) sqltext.Name {
	return sqltext.Name{Schema: relation.GetSchemaname(), Name: relation.GetRelname()}
}

// visibleName is what a query's columns are qualified with.
func visibleName(relation *pg.RangeVar) string {
	if alias := relation.GetAlias(); alias != nil {
		return alias.GetAliasname()
	}
	return relation.GetRelname()
}

func words(nodes []*pg.Node) []string {
	list := make([]string, len(nodes))
	for i, node := range nodes {
		list[i] = node.GetString_().GetSval()
	}
	return list
}

// nameOf reads the last two parts of a dotted name.
func nameOf(parts []string) sqltext.Name {
	switch n := len(parts); n {
	case 0:
		return sqltext.Name{}
	case 1:
		return sqltext.Name{Name: parts[0]}
	default:
		return sqltext.Name{Schema: parts[n-2], Name: parts[n-1]}
	}
}

// objectParts returns the dotted name in any of the forms that DROP, ALTER and COMMENT give an object.
func objectParts(object *pg.Node) []string {
	switch node := unwrap(object).(type) {
	case *pg.List:
		return words(node.GetItems())
	case *pg.TypeName:
		return words(node.GetNames())
	case *pg.ObjectWithArgs:
		return words(node.GetObjname())
	case *pg.String:
		return []string{node.GetSval()}
	}
	return nil
}

// enabled reports whether a list of options switches one on.
func enabled(options []*pg.Node, name string) bool {
	for _, node := range options {
		if option := node.GetDefElem(); option.GetDefname() == name {
			number, word := option.GetArg().GetInteger(), sqltext.Fold(option.GetArg().GetString_().GetSval())
			return word != "false" && word != "off" && (number == nil || number.GetIval() != 0)
		}
	}
	return false
}
