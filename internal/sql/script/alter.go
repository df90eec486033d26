package script

import (
	"slices"
	"sort"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// AlterTable is ALTER TABLE or ALTER INDEX with a list of actions.
type AlterTable struct {
	command
	Relation sqltext.Name
	Only     bool
	Actions  []Action

	statement Fragment
	// omitted is left out of the statement's text.
	omitted []span
}

// WithoutInlineReferences returns the command with no REFERENCES clause on its new columns.
func (a AlterTable) WithoutInlineReferences() AlterTable {
	for _, action := range a.Actions {
		a.omitted = slices.Concat(a.omitted, action.references)
	}
	return a
}

// ActionKind sorts actions by what must be done about them on a distributed table.
type ActionKind int

// The kinds of action.
const (
	// Restructure changes a table's inheritance or type, or makes it unlogged.
	Restructure ActionKind = iota
	AddColumn
	DropColumn
	RetypeColumn
	SetDefault
	SetNotNull
	// AlterColumn changes any other property of a column but its identity.
	AlterColumn
	AlterIdentity
	AddConstraint
	// AdoptIndex is ADD CONSTRAINT with USING INDEX.
	AdoptIndex
	DropConstraint
	ValidateConstraint
	AlterConstraint
	// AlterStorage changes how rows are kept.
	AlterStorage
	// AlterCoordinatorOnly changes the owner, or enables or disables one trigger or rule. Neither templates nor shards need such an action.
	AlterCoordinatorOnly
	DisableTriggers
	EnableRowSecurity
	Attach
	Detach
)

var actionTypes = map[ActionKind][]pg.AlterTableType{
	AddColumn:    {pg.AlterTableType_AT_AddColumn},
	DropColumn:   {pg.AlterTableType_AT_DropColumn},
	RetypeColumn: {pg.AlterTableType_AT_AlterColumnType},
	SetDefault:   {pg.AlterTableType_AT_ColumnDefault},
	SetNotNull:   {pg.AlterTableType_AT_SetNotNull},
	AlterColumn: {
		pg.AlterTableType_AT_DropNotNull, pg.AlterTableType_AT_SetExpression, pg.AlterTableType_AT_DropExpression,
		pg.AlterTableType_AT_SetStatistics, pg.AlterTableType_AT_SetOptions, pg.AlterTableType_AT_ResetOptions,
		pg.AlterTableType_AT_SetStorage, pg.AlterTableType_AT_SetCompression,
	},
	AlterIdentity:      {pg.AlterTableType_AT_AddIdentity, pg.AlterTableType_AT_SetIdentity, pg.AlterTableType_AT_DropIdentity},
	AddConstraint:      {pg.AlterTableType_AT_AddConstraint},
	DropConstraint:     {pg.AlterTableType_AT_DropConstraint},
	ValidateConstraint: {pg.AlterTableType_AT_ValidateConstraint},
	AlterConstraint:    {pg.AlterTableType_AT_AlterConstraint},
	AlterStorage: {
		pg.AlterTableType_AT_ClusterOn, pg.AlterTableType_AT_DropCluster,
		pg.AlterTableType_AT_SetLogged, pg.AlterTableType_AT_DropOids, pg.AlterTableType_AT_SetAccessMethod,
		pg.AlterTableType_AT_SetTableSpace, pg.AlterTableType_AT_SetRelOptions, pg.AlterTableType_AT_ResetRelOptions,
		pg.AlterTableType_AT_ReplicaIdentity,
	},
	AlterCoordinatorOnly: {
		pg.AlterTableType_AT_ChangeOwner, pg.AlterTableType_AT_EnableTrig, pg.AlterTableType_AT_EnableAlwaysTrig,
		pg.AlterTableType_AT_EnableReplicaTrig, pg.AlterTableType_AT_DisableTrig, pg.AlterTableType_AT_EnableTrigAll,
		pg.AlterTableType_AT_EnableTrigUser, pg.AlterTableType_AT_EnableRule, pg.AlterTableType_AT_EnableAlwaysRule,
		pg.AlterTableType_AT_EnableReplicaRule, pg.AlterTableType_AT_DisableRule, pg.AlterTableType_AT_DisableRowSecurity,
		pg.AlterTableType_AT_NoForceRowSecurity,
	},
	DisableTriggers:   {pg.AlterTableType_AT_DisableTrigAll, pg.AlterTableType_AT_DisableTrigUser},
	EnableRowSecurity: {pg.AlterTableType_AT_EnableRowSecurity, pg.AlterTableType_AT_ForceRowSecurity},
	Attach:            {pg.AlterTableType_AT_AttachPartition},
	Detach:            {pg.AlterTableType_AT_DetachPartition, pg.AlterTableType_AT_DetachPartitionFinalize},
}

var droppingTypes = []pg.AlterTableType{pg.AlterTableType_AT_DropNotNull, pg.AlterTableType_AT_DropExpression, pg.AlterTableType_AT_DropIdentity}

var enablingTypes = []pg.AlterTableType{
	pg.AlterTableType_AT_EnableTrig, pg.AlterTableType_AT_EnableAlwaysTrig, pg.AlterTableType_AT_EnableReplicaTrig,
	pg.AlterTableType_AT_EnableTrigAll, pg.AlterTableType_AT_EnableTrigUser,
}

// Action is one action of an ALTER TABLE.
type Action struct {
	Kind ActionKind
	// SQL is the action as written.
	SQL string
	// Bare is the action without the part that computes or constrains rows: a new
	// column without its keys and checks, a change of type without its USING.
	Bare string
	// Name is the column, constraint, trigger or adopted index that it is about.
	Name string
	// Expression is a new column's default, or what follows USING.
	Expression Fragment
	// Other is the partition to attach or detach, or the table to inherit from.
	Other      sqltext.Name
	Concurrent bool

	// ForeignKey says that it adds a foreign key and nothing else.
	ForeignKey bool
	// DropsProperty says that it takes a column's NOT NULL, default, expression or identity away.
	DropsProperty bool
	// Enables and Disables say that it switches the trigger called Name, or every trigger if Name is empty.
	Enables, Disables bool

	span span
	// references holds a new column's REFERENCES clauses.
	references []span
}

// RenderActions returns the statement with only the actions that keep picks. It must pick at least one.
func (a AlterTable) RenderActions(keep func(Action) bool, with Substitution) Text {
	omitted := slices.Clone(a.omitted)
	first := true
	for _, action := range a.Actions {
		switch {
		case keep(action):
			first = false
		case first:
			omitted = append(omitted, span{action.span.from, action.span.to + 1})
		default:
			omitted = append(omitted, span{action.span.from - 1, action.span.to})
		}
	}
	return a.statement.render(with, omitted)
}

// Has reports whether one of the actions is of one of the kinds.
func (a AlterTable) Has(kinds ...ActionKind) bool {
	return slices.ContainsFunc(a.Actions, func(action Action) bool { return slices.Contains(kinds, action.Kind) })
}

// EnablesTriggers reports whether one of the actions enables a trigger.
func (a AlterTable) EnablesTriggers() bool {
	return slices.ContainsFunc(a.Actions, func(action Action) bool { return action.Enables })
}

// Does reports whether there is an action of the kind about the given name.
func (a AlterTable) Does(kind ActionKind, name string) bool {
	return slices.ContainsFunc(a.Actions, func(action Action) bool { return action.Kind == kind && action.Name == name })
}

func (st *Statement) alterTable(node *pg.AlterTableStmt) Command {
	relation := st.target(node.GetRelation())
	if kind := node.GetObjtype(); kind != pg.ObjectType_OBJECT_TABLE && kind != pg.ObjectType_OBJECT_INDEX {
		return Definition{}
	}
	src := st.src
	first := src.dotted(src.at(node.GetRelation().GetLocation())).to
	if word := src.word(first); word == "*" || word == ")" {
		first++
	}
	spans := src.split(span{first, st.span.to}, ",")
	if len(spans) != len(node.GetCmds()) {
		return Unsupported{Code: "unsupported", Reason: "the actions of this statement cannot be told apart. Give each its own statement."}
	}
	alter := AlterTable{Relation: relation, Only: !node.GetRelation().GetInh(), statement: st.Fragment}
	for i, cmd := range node.GetCmds() {
		action := src.action(spans[i], cmd.GetAlterTableCmd())
		if action.Other.Name != "" {
			st.namedTarget(action.Other)
		}
		alter.Actions = append(alter.Actions, action)
	}
	return alter
}

func (s *source) action(sp span, cmd *pg.AlterTableCmd) Action {
	a := Action{SQL: s.slice(sp), Bare: s.slice(sp), Name: cmd.GetName(), span: sp}
	for kind, types := range actionTypes {
		if slices.Contains(types, cmd.GetSubtype()) {
			a.Kind = kind
		}
	}
	a.DropsProperty = slices.Contains(droppingTypes, cmd.GetSubtype()) || a.Kind == SetDefault && cmd.GetDef() == nil
	a.Enables = slices.Contains(enablingTypes, cmd.GetSubtype())
	a.Disables = a.Kind == DisableTriggers || cmd.GetSubtype() == pg.AlterTableType_AT_DisableTrig
	switch def := unwrap(cmd.GetDef()).(type) {
	case *pg.ColumnDef:
		if a.Kind == AddColumn {
			s.readColumn(&a, def)
		} else if using := s.find(sp, "using"); using < sp.to {
			a.Bare, a.Expression = s.slice(span{sp.from, using}), s.fragment(span{using + 1, sp.to}, def.GetRawDefault())
		}
	case *pg.Constraint:
		a.ForeignKey = a.Kind == AddConstraint && def.GetContype() == pg.ConstrType_CONSTR_FOREIGN
		if a.Name = def.GetConname(); def.GetIndexname() != "" {
			a.Kind, a.Name = AdoptIndex, def.GetIndexname()
		}
	case *pg.PartitionCmd:
		a.Other, a.Concurrent = relationName(def.GetName()), def.GetConcurrent()
	case *pg.RangeVar:
		a.Other = relationName(def)
	}
	return a
}

// columnClause is one constraint in a column's definition.
type columnClause struct {
	*pg.Constraint
	span span
	// refers says that it is a REFERENCES clause, or an attribute of one.
	refers bool
}

// columnClauses takes a column's definition apart. Each clause runs up to the next.
func (s *source) columnClauses(column span, def *pg.ColumnDef) (clauses []columnClause) {
	starts := []int{column.to}
	if collate := def.GetCollClause(); collate != nil {
		starts = append(starts, s.at(collate.GetLocation()))
	}
	for _, node := range def.GetConstraints() {
		starts = append(starts, s.at(node.GetConstraint().GetLocation()))
	}
	slices.Sort(starts)
	refers := false
	for _, node := range def.GetConstraints() {
		constraint := node.GetConstraint()
		// The parser makes DEFERRABLE and similar attributes clauses of their own, but they belong to the constraint before them.
		if kind := constraint.GetContype(); kind < pg.ConstrType_CONSTR_ATTR_DEFERRABLE {
			refers = kind == pg.ConstrType_CONSTR_FOREIGN
		}
		from := s.at(constraint.GetLocation())
		clauses = append(clauses, columnClause{constraint, span{from, starts[sort.SearchInts(starts, from+1)]}, refers})
	}
	return clauses
}

func (s *source) readColumn(a *Action, def *pg.ColumnDef) {
	a.Name = def.GetColname()
	var omitted []span
	for _, clause := range s.columnClauses(a.span, def) {
		if clause.refers {
			a.references = append(a.references, clause.span)
		}
		switch clause.GetContype() {
		case pg.ConstrType_CONSTR_DEFAULT:
			a.Expression = s.fragment(span{s.find(clause.span, "default") + 1, clause.span.to}, clause.GetRawExpr())
		case pg.ConstrType_CONSTR_NULL, pg.ConstrType_CONSTR_NOTNULL, pg.ConstrType_CONSTR_IDENTITY, pg.ConstrType_CONSTR_GENERATED:
		default:
			omitted = append(omitted, clause.span)
		}
	}
	a.Bare = Fragment{src: s, span: a.span}.render(Substitution{}, omitted).SQL
}
