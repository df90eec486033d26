package change

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// addedColumns returns the columns that the statement added. Those that IF NOT EXISTS found are not among them.
func (a *alteration) addedColumns() []catalog.Column {
	if len(a.after) == 0 {
		return nil
	}
	return missingParts(a.before[0].Def.Columns, a.after[0].Def.Columns, func(c catalog.Column) int { return int(c.Number) }, nil)
}

// addedColumnsSQL returns a statement that adds the new columns without their constraints, or "".
func (a *alteration) addedColumnsSQL() string {
	var actions []string
	for _, action := range a.cmd.Actions {
		if action.Kind == script.AddColumn {
			actions = append(actions, action.Bare)
		}
	}
	return joinStatements(ddl.Alter(a.table.Name, false, actions...)...)
}

// joinStatements returns statements as a script.
func joinStatements(statements ...string) string {
	if len(statements) == 0 {
		return ""
	}
	return strings.Join(statements, ";\n") + ";\n"
}

func (a *alteration) addColumn(ctx context.Context, action script.Action) (now, later []string, err error) {
	added := a.addedColumns()
	i := slices.IndexFunc(added, func(c catalog.Column) bool { return c.Name == action.Name })
	if i < 0 {
		return nil, nil, nil
	}
	column := added[i]
	fill, err := a.fillFor(ctx, action, column)
	if later = ddl.ColumnOptions(column); fill != action.Expression.String() {
		later = append(later, ddl.ShardDefault(column))
	}
	return []string{ddl.AddColumn(column, fill)}, later, err
}

// fillFor returns the expression that gives a new column's value in the rows that exist.
func (a *alteration) fillFor(ctx context.Context, action script.Action, column catalog.Column) (string, error) {
	sequence, numbered := a.after[0].SequenceOf(column.Name)
	fill, err := a.defaultOf(ctx, action, column)
	if err != nil {
		return "", err
	}
	if !numbered && fill.Empty() {
		return "", nil
	}
	calls, err := a.calls(ctx, fill)
	switch {
	case err != nil:
		return "", err
	case a.table.Reference() && (numbered || calls.volatile()):
		return "", verdict.Problemf("volatile_value", "each copy of %s would get other values for %s. Add the column, and then fill it.",
			a.table.Name, sqltext.Ident(column.Name)).WithFix(a.fillLater(column)).Err()
	case numbered:
		return a.numberRows(column, sequence), nil
	case calls.has("nextval"):
		return "", verdict.Problemf("sequence_default", "shards cannot draw from a sequence on the coordinator. Add column %s, and then fill it.",
			sqltext.Ident(column.Name)).WithFix(a.fillLater(column)).Err()
	case calls.volatile():
		pinned, err := a.pinConstants(ctx, fill)
		return fill.Render(pinned).SQL, err
	case len(calls)+len(fill.Constants) > 0:
		// PostgreSQL evaluates such a default once. Each worker would evaluate it separately and could get another value.
		return a.evaluate(ctx, fill.String())
	}
	return fill.String(), nil
}

// defaultOf returns the default that a new column is given, or else the one that it has from its domain.
func (a *alteration) defaultOf(ctx context.Context, action script.Action, column catalog.Column) (script.Fragment, error) {
	if !action.Expression.Empty() || column.IsGenerated() || column.BuiltIn() {
		return action.Expression, nil
	}
	inherited, err := a.q.GetDomainDefault(ctx, queries.GetDomainDefaultParams{OID: a.templates[a.table.ID].OID, Name: column.Name})
	if err != nil || inherited == "" {
		return action.Expression, err
	}
	return script.ParseExpression(inherited)
}

// fillLater returns a script that adds a column without a rewrite, and fills it afterwards.
func (a *alteration) fillLater(column catalog.Column) string {
	if _, numbered := a.after[0].SequenceOf(column.Name); numbered || column.IsGenerated() || column.Expression == "" {
		return ""
	}
	table, name := a.table.Name, sqltext.Ident(column.Name)
	empty := column
	empty.NotNull, empty.NotNullName = false, ""
	statements := append(ddl.Alter(table, false, ddl.AddColumn(empty, ""), ddl.RestoreDefault(column)),
		"COMMIT", "UPDATE "+table.String()+" SET "+name+" = DEFAULT WHERE "+name+" IS NULL")
	if column.NotNull {
		statements = append(statements, ddl.Table.Alter(table, ddl.SetNotNull(column.Name, true)))
	}
	return joinStatements(statements...)
}

// saferColumns returns another way to do a rewrite that only adds a column, or "".
func (a *alteration) saferColumns() string {
	if added := a.addedColumns(); len(added) == 1 && len(a.cmd.Actions) == 1 && a.cmd.Actions[0].SQL == a.cmd.Actions[0].Bare {
		return a.fillLater(added[0])
	}
	return ""
}

func (a *alteration) retypeColumn(ctx context.Context, action script.Action) ([]string, error) {
	if action.Expression.Empty() {
		return []string{action.SQL}, nil
	}
	calls, err := a.calls(ctx, action.Expression)
	if err != nil {
		return nil, err
	}
	if a.table.Reference() && calls.volatile() {
		return nil, refusef("volatile_value", "each copy of %s would get other values from this USING. Add a column, and fill it with UPDATE.", a.table.Name)
	}
	pinned, err := a.pinConstants(ctx, action.Expression)
	return []string{action.Bare + " USING " + action.Expression.Render(pinned).SQL}, err
}

// shareConversions gives workers the functions and types that USING expressions need. The catalog records no dependencies for those
// expressions, so each is added to the template as a check for a moment.
func (a *alteration) shareConversions(ctx context.Context) error {
	template, check := ddl.Template(a.table), "shardhelm_using"
	for _, action := range a.cmd.Actions {
		if using := action.Expression; action.Kind != script.RetypeColumn || len(using.Functions)+len(using.Types) == 0 {
			continue
		}
		if err := a.exec(ctx, ddl.Table.Alter(template, ddl.AddDependencyCheck(check, action.Expression.String()))); err != nil {
			return err
		}
		if err := a.syncSharedObjects(ctx, topology.Tables{a.table}); err != nil {
			return err
		}
		if err := a.exec(ctx, ddl.Table.Alter(template, ddl.DropConstraint(check))); err != nil {
			return err
		}
	}
	return nil
}

// keywordTimeout bounds the wait for the workers' keywords, during which the step holds its locks.
const keywordTimeout = 1500 * time.Millisecond

// checkReserved refuses new names for a table's columns that only a worker's newer PostgreSQL reserves.
func (op *operation) checkReserved(ctx context.Context, table topology.Table, columns ...string) error {
	if !slices.ContainsFunc(columns, sqltext.IsKeyword) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, keywordTimeout)
	defer cancel()
	for _, worker := range op.nodes.Workers() {
		problems, err := cluster.Query(ctx, op.cluster, worker, func(q *queries.Queries) ([]verdict.Problem, error) {
			return rules.CheckReservedColumns(ctx, op.q, q, worker.Name, table.Name, columns)
		})
		if err != nil {
			return refusef("node_unreachable", "cannot check which words are reserved on %s.", pgerr.Describe(err))
		}
		if len(problems) > 0 {
			// The problem's fix is for a column that exists.
			return problems[0].WithFix("").Err()
		}
	}
	return nil
}
