package script

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// UpsertMarker is what the coordinator gets in the place of an ON CONFLICT clause, and what postgres_fdw then sends to the shards.
const UpsertMarker = "ON CONFLICT DO NOTHING"

// WholeRow stands among an upsert's selected columns for all of them.
const WholeRow = "*"

// Upsert is an ON CONFLICT clause that must run on the shards. It runs there as the link's role, so
// its caller must check the privileges on its columns, and that its operators and types are harmless.
type Upsert struct {
	Table sqltext.Name
	// Alias is the name by which the clause knows the table.
	Alias string
	// Constraint is the name after ON CONSTRAINT, if any.
	Constraint string
	// Selected and Updated hold the columns that the clause reads and sets. It sets none with DO NOTHING.
	Selected, Updated []string
	Operators, Types  []sqltext.Name
	// Values holds the expressions that only the client's session can evaluate, such as parameters and now().
	Values []string

	src        *source
	clause     span
	constraint span
	valueSpans []span
	// schemas holds the schema and its dot in each column that is written with one.
	schemas []span
}

// Clause returns the clause with SQL in the place of each value. If key has columns, they take the place of the constraint's name.
func (u *Upsert) Clause(values, key []string) string {
	var replacements []replacement
	for i, sp := range u.valueSpans {
		replacements = append(replacements, replacement{sp, values[i]})
	}
	for _, sp := range u.schemas {
		replacements = append(replacements, replacement{span: sp})
	}
	if len(key) > 0 {
		replacements = append(replacements, replacement{u.constraint, "(" + sqltext.Idents(key) + ")"})
	}
	return u.src.splice(u.clause, replacements)
}

// RefuseUpsert returns the refusal of an upsert for a reason, such as "with a subquery".
func RefuseUpsert(table sqltext.Name, reason, hint string) *RefusalError {
	return refusef(hint, "ON CONFLICT %s is not supported on the distributed table %s", reason, table)
}

// MoveIntoRow is the way out for most expressions that cannot run on a shard.
const MoveIntoRow = "Compute the value in the inserted row, and refer to it as excluded.column."

func (w *rewriter) markUpserts() *RefusalError {
	for _, write := range w.writes {
		clause, target := conflictClause(write), write.GetRelation()
		if clause == nil || !w.distribution(target).Router {
			continue
		}
		u := &Upsert{Table: relationName(target), Alias: visibleName(target), src: w.src}
		if slices.ContainsFunc(w.writes, func(other writeTree) bool { return other != write && w.overlap(target, other.GetRelation()) }) {
			return RefuseUpsert(u.Table, "beside a second write to the same table", "Use two statements.")
		}
		// The coordinator takes every row for a new one, so the old row that PostgreSQL 18 can return would be null.
		if u.Alias != "old" && slices.ContainsFunc(collect[*pg.ColumnRef](&pg.List{Items: write.GetReturningList()}), func(c *pg.ColumnRef) bool {
			fields := words(c.GetFields())
			return fields[0] == "old" && (len(fields) > 1 || !slices.Contains(w.distribution(target).Columns, "old"))
		}) {
			return RefuseUpsert(u.Table, "with RETURNING old", "Set a column in DO UPDATE, and return that.")
		}
		from := w.src.at(clause.GetLocation())
		u.clause = span{from, w.src.clauseEnd(from, pg.Token_RETURNING)}
		if refusal := u.read(clause, w.names); refusal != nil {
			return refusal
		}
		w.replace(u.clause, UpsertMarker)
		w.result.Upserts = append(w.result.Upserts, u)
	}
	return nil
}

func (u *Upsert) read(clause *pg.OnConflictClause, names Resolver) (refusal *RefusalError) {
	for i := u.clause.from; i < u.clause.to; i++ {
		if u.src.omitted(i) {
			return RefuseUpsert(u.Table, "with a very long list of values", MoveIntoRow)
		}
	}
	walk(clause, func(node proto.Message) bool {
		if refusal != nil || u.noteValue(node, names) {
			return false
		}
		if reason := u.note(node, names); reason != "" {
			refusal = RefuseUpsert(u.Table, reason, MoveIntoRow)
		}
		return true
	})
	u.Selected, u.Updated, u.Operators, u.Types = distinct(u.Selected), distinct(u.Updated), distinct(u.Operators), distinct(u.Types)
	return refusal
}

// noteValue reports whether a node is to be evaluated on the coordinator, and notes it if so.
func (u *Upsert) noteValue(node proto.Message, names Resolver) bool {
	var location int32
	switch node := node.(type) {
	case *pg.ParamRef:
		location = node.GetLocation()
	case *pg.SQLValueFunction:
		location = node.GetLocation()
	case *pg.FuncCall:
		isVolatile := func(call *pg.FuncCall) bool { return names.IsVolatile(nameOf(words(call.GetFuncname()))) }
		// A call that is written as an operator, as AT TIME ZONE is, does not start at its location.
		if node.GetFuncformat() != pg.CoercionForm_COERCE_EXPLICIT_CALL || names.RunsOnWorkers(nameOf(words(node.GetFuncname()))) ||
			slices.ContainsFunc(collect[*pg.FuncCall](node), isVolatile) || len(collect[*pg.ColumnRef](node))+len(collect[*pg.SubLink](node)) > 0 {
			return false
		}
		location = node.GetLocation()
	default:
		return false
	}
	sp := u.src.dotted(u.src.at(location))
	if u.src.kind(sp.from) == pg.Token_PARAM {
		sp.to = sp.from + 1
	} else if u.src.kind(sp.to) == openParen {
		sp.to = u.src.skip(sp.to)
	}
	// The tree of SET (a, b) = (...) holds the row once for each column.
	if !slices.Contains(u.valueSpans, sp) {
		u.valueSpans, u.Values = append(u.valueSpans, sp), append(u.Values, u.src.slice(sp))
	}
	return true
}

// note records what a node of the clause uses. For a node that must not run on a shard, it returns the reason.
func (u *Upsert) note(node proto.Message, names Resolver) (reason string) {
	switch node := node.(type) {
	case *pg.InferClause:
		if u.Constraint = node.GetConname(); u.Constraint != "" {
			from := u.src.at(node.GetLocation())
			u.constraint = span{from, from + 3}
		}
	case *pg.IndexElem:
		if node.GetName() != "" {
			u.Selected = append(u.Selected, node.GetName())
		}
	case *pg.ResTarget:
		// Setting an element or a field keeps the rest of the value, for which PostgreSQL asks no privilege to read.
		u.Updated = append(u.Updated, node.GetName())
	case *pg.ColumnRef:
		u.noteColumn(node)
	case *pg.A_Expr:
		u.Operators = append(u.Operators, nameOf(words(node.GetName())))
	case *pg.TypeName:
		u.Types = append(u.Types, nameOf(words(node.GetNames())))
	case *pg.FuncCall:
		if name := nameOf(words(node.GetFuncname())); !names.RunsOnWorkers(name) {
			return "with the function " + name.String()
		}
	case *pg.A_Indirection:
		// PostgreSQL takes (value).name for a call of the function of that name, if the value has no such field.
		if slices.ContainsFunc(node.GetIndirection(), func(step *pg.Node) bool { return step.GetAIndices() == nil }) {
			return "with a field of a composite value"
		}
	case *pg.SubLink:
		return "with a subquery"
	case *pg.SetToDefault:
		return "with DEFAULT"
	case *pg.OnConflictClause:
	default:
		if !isPlainExpression(node) {
			return "with an expression of the kind " + string(node.ProtoReflect().Descriptor().Name())
		}
	}
	return ""
}

func (u *Upsert) noteColumn(column *pg.ColumnRef) {
	fields := words(column.GetFields())
	name := fields[len(fields)-1]
	if endsInStar(column.GetFields()) || len(fields) == 1 && (name == u.Alias || name == "excluded") {
		name = WholeRow
	}
	u.Selected = append(u.Selected, name)
	if extra := len(fields) - 2; extra > 0 {
		from := u.src.at(column.GetLocation())
		u.schemas = append(u.schemas, span{from, from + 2*extra})
	}
}
