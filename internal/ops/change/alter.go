package change

import (
	"context"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// alteration is an ALTER TABLE of a distributed or reference table.
type alteration struct {
	*operation
	cmd   script.AlterTable
	table topology.Table
	// only says that the statement has ONLY, and leaves the table's partitions alone. A router's foreign partitions always change with it.
	only          bool
	before, after ddl.Family
}

func (op *operation) alterTable(ctx context.Context, cmd script.AlterTable) error {
	target := op.names[cmd.Relation]
	for _, action := range cmd.Actions {
		if action.Kind == script.DropColumn && op.mayHoldData(target) {
			op.warn(HazardDataLoss, "drops column %s of %s, with its values.", sqltext.Ident(action.Name), target.name)
		}
		if other := op.names[action.Other]; other.managed() && !target.managed() {
			return refusef("inheritance", "%s is on the workers, and cannot share a hierarchy with local table %s.", other.name, target.name)
		}
	}
	if adapted, err := op.adaptForeignKeys(ctx); adapted || err != nil {
		return err
	}
	switch {
	case !target.managed():
		return op.runOnCoordinator(ctx)
	case target.index:
		return op.alterIndex(ctx, cmd, target)
	case cmd.Has(script.Attach):
		return op.attachPartition(ctx, cmd, target.table)
	case cmd.Has(script.Detach):
		return op.detachPartition(ctx, cmd, target.table)
	}
	a := &alteration{operation: op, cmd: cmd, table: target.table, only: cmd.Only && target.table.Partitioned}
	if err := a.checkActions(); err != nil {
		return err
	}
	if a.table.Reference() {
		if err := a.excludeForeignKeys(ctx); err != nil {
			return err
		}
	}
	run := a.run
	if !slices.ContainsFunc(a.cmd.Actions, reachesTemplate) {
		run = a.alterRouter
	}
	if err := run(ctx); err != nil {
		return err
	}
	if err := a.dropNullChecks(ctx); err != nil || !cmd.EnablesTriggers() {
		return err
	}
	return a.checkEnabledTriggers(ctx, a.table)
}

// reachesTemplate reports whether an action must run on the template. A change of owner or triggers need not, since only a router has
// those.
func reachesTemplate(action script.Action) bool {
	return action.Kind != script.AlterCoordinatorOnly && action.Kind != script.DisableTriggers
}

// checkActions refuses what no distributed table can have, before anything runs.
func (a *alteration) checkActions() error {
	name := a.table.Name
	for _, action := range a.cmd.Actions {
		switch kind := action.Kind; {
		case (kind == script.DropColumn || kind == script.RetypeColumn) && action.Name == a.table.Key:
			return refusef("key_column", "%s is the key of %s, and cannot be dropped or change its type. Undistribute the table first.",
				sqltext.Ident(action.Name), name)
		case kind == script.EnableRowSecurity:
			return rowSecurityRefusal(name)
		case kind == script.Restructure:
			return refusef("unsupported", "%s is on the workers, and cannot take %s.", name, action.SQL)
		case kind == script.DisableTriggers && a.table.Reference():
			return refusef("unsupported", "this would also stop the triggers that keep the copies of %s current. Disable your own by name.", name)
		}
	}
	return a.checkReferences(a.table)
}

// excludeForeignKeys keeps actions on a reference table's foreign keys away from its template and its copies, which have no foreign keys.
func (a *alteration) excludeForeignKeys(ctx context.Context) error {
	defs, err := a.readTemplates(ctx, topology.Tables{a.table})
	if err != nil {
		return err
	}
	a.cmd = a.cmd.WithoutInlineReferences()
	a.cmd.Actions = slices.Clone(a.cmd.Actions)
	for i, action := range a.cmd.Actions {
		named := action.Kind == script.DropConstraint || action.Kind == script.ValidateConstraint || action.Kind == script.AlterConstraint
		if action.ForeignKey || named && !defs[0].HasConstraint(action.Name) {
			a.cmd.Actions[i].Kind = script.AlterCoordinatorOnly
		}
	}
	return nil
}

func rowSecurityRefusal(table sqltext.Name) error {
	return refusef("row_security", "%s is on the workers, where row security would not be enforced on writes. Use a view WITH CHECK OPTION instead.", table)
}

func (a *alteration) run(ctx context.Context) error {
	if err := a.markChanged(ctx, a.table); err != nil {
		return err
	}
	var err error
	if a.before, err = a.readTemplates(ctx, a.out.tables); err != nil {
		return err
	}
	if err := a.shareConversions(ctx); err != nil {
		return err
	}
	rewritten, err := a.onTemplates(ctx, a.cmd.RenderActions(reachesTemplate, a.forTemplates(a.table)))
	if err != nil {
		return err
	}
	if a.after, err = a.readTemplates(ctx, a.out.tables); err != nil {
		return err
	}
	if a.after, err = a.widenAdded(ctx, a.before, a.after); err != nil {
		return err
	}
	if err := a.checkReserved(ctx, a.table, catalog.ColumnNames(a.addedColumns())...); err != nil {
		return err
	}
	added := a.additions()
	if err := a.checkAdditions(ctx, added, a.addedColumnsSQL()); err != nil {
		return err
	}
	if err := a.checkDeferrals(); err != nil {
		return err
	}
	if err := a.syncSharedObjects(ctx, a.out.tables); err != nil {
		return err
	}
	if err := a.alterShards(ctx, added); err != nil {
		return err
	}
	a.guard(rewritten)
	a.reportCost(added, len(rewritten) > 0)
	if err := a.alterRouter(ctx); err != nil {
		return err
	}
	if a.rehearsal && len(a.after[0].Def.Sequences) > 0 {
		a.skipped = max(a.skipped, skippedRenames)
	}
	return a.adoptSequences(ctx)
}

func (a *alteration) alterRouter(ctx context.Context) error {
	if a.table.Reference() {
		return a.onReferenceTable(ctx)
	}
	statement := func(using bool) []string {
		var actions []string
		for _, action := range a.cmd.Actions {
			switch {
			case !a.reachesRouter(action):
			case action.Kind == script.RetypeColumn && using:
				actions = append(actions, action.SQL)
			default:
				actions = append(actions, action.Bare)
			}
		}
		return slices.Concat(ddl.Alter(a.table.Name, a.only, actions...), a.addValidatedNotNulls(), ddl.Alter(a.table.Name, a.only, a.impliedNotNulls()...))
	}
	converts := slices.ContainsFunc(a.cmd.Actions, func(action script.Action) bool {
		return action.Kind == script.RetypeColumn && !action.Expression.Empty()
	})
	addsIdentity := slices.ContainsFunc(a.addedColumns(), func(c catalog.Column) bool { return c.Identity != "" })
	if addsIdentity || a.cmd.Has(script.AlterIdentity) && a.before.InheritsIdentity() || converts && a.rehearsal {
		return a.changeRoutersWithoutRoutes(ctx, a.before, a.after, statement(true)...)
	}
	change := func() error { return a.changeRouters(ctx, a.before, a.after, statement(false)...) }
	if !converts {
		return change()
	}
	// A router holds no rows, so it needs USING only where the two types have no cast.
	if err := a.inSavepoint(ctx, change); !pgerr.HasCode(err, pgerrcode.DatatypeMismatch) {
		return err
	}
	return a.changeRoutersWithoutRoutes(ctx, a.before, a.after, statement(true)...)
}

// onReferenceTable runs the statement as written on a reference table, which is its own router.
func (op *operation) onReferenceTable(ctx context.Context) error {
	if op.rehearsal {
		return op.onRouters(ctx)
	}
	return op.send(ctx, op.Render(script.Substitution{}))
}

// reachesRouter reports whether an action runs on the router. It does not if a router cannot have its result, or gets that as a mirror.
func (a *alteration) reachesRouter(action script.Action) bool {
	switch action.Kind {
	case script.AddConstraint, script.AdoptIndex, script.AlterConstraint, script.AlterStorage:
		return false
	case script.DropConstraint:
		return a.before[0].HasValidNotNull(action.Name)
	case script.SetNotNull:
		return !slices.ContainsFunc(a.validatedNotNulls(), func(c catalog.Constraint) bool { return c.Columns[0] == action.Name })
	case script.ValidateConstraint:
		return a.before[0].HasMirror(action.Name) && !a.cmd.Does(script.DropConstraint, action.Name)
	default:
		// PostgreSQL drops a column from the partitions first, and an action that alters the column would then not find it there.
		return !action.DropsProperty || !a.cmd.Does(script.DropColumn, action.Name)
	}
}

// alterShards sends columns' actions as written, and new constraints and indexes as the catalog has them.
func (a *alteration) alterShards(ctx context.Context, added additions) error {
	var actions, afterwards []string
	for _, action := range a.cmd.Actions {
		now, later, err := a.shardActions(ctx, action)
		if err != nil {
			return err
		}
		actions, afterwards = append(actions, now...), append(afterwards, later...)
	}
	// In one statement, all checks are verified in one pass.
	actions = append(actions, a.impliedNotNulls()...)
	for _, c := range added.checks {
		actions = append(actions, ddl.AddConstraint(c))
	}
	table, only := a.table, a.only
	a.freeConstraintNames(table, added.constraintNames()...)
	a.onShards(table, func(index int) []string {
		shard := ddl.Shard(table, index)
		return slices.Concat(ddl.Alter(shard, only, actions...), ddl.Alter(shard, only, afterwards...))
	})
	a.addIndexes(added)
	a.addForeignKeys(table, added.foreignKeys)

	// These may name a constraint or an index that the statement has only just added.
	var last []string
	for _, action := range a.cmd.Actions {
		if action.Kind == script.AlterStorage || action.Kind == script.AlterConstraint || action.Kind == script.ValidateConstraint {
			last = append(last, action.SQL)
		}
	}
	a.onShards(table, func(index int) []string { return ddl.Alter(ddl.Shard(table, index), only, last...) })
	return nil
}

// shardActions returns what a shard gets for one action: in the main statement, and in one after it.
func (a *alteration) shardActions(ctx context.Context, action script.Action) (now, later []string, err error) {
	switch action.Kind {
	case script.AddColumn:
		return a.addColumn(ctx, action)
	case script.RetypeColumn:
		now, err = a.retypeColumn(ctx, action)
	case script.SetDefault:
		// The old default goes first, since it may not survive a change of type.
		if _, existed := a.before[0].Def.Column(action.Name); existed && !a.cmd.Does(script.DropColumn, action.Name) {
			now = []string{ddl.DropDefault(action.Name)}
		}
		if column, exists := a.after[0].Def.Column(action.Name); exists && column.Expression != "" {
			later = []string{ddl.ShardDefault(column)}
		}
	case script.DropConstraint:
		if a.before[0].HasConstraint(action.Name) {
			now = []string{action.SQL}
		}
	case script.DropColumn, script.SetNotNull, script.AlterColumn, script.AdoptIndex:
		now = []string{action.SQL}
	default:
	}
	return now, later, err
}

// reportCost records whether the statement rewrites or scans the table, and adds the hazards that follow from that.
func (a *alteration) reportCost(added additions, rewrites bool) {
	valid := func(c catalog.Constraint) bool { return c.Valid }
	a.out.rewrites = rewrites
	a.out.scans = len(added.indexes) > 0 || len(a.impliedNotNulls()) > 0 || a.cmd.Has(script.SetNotNull, script.ValidateConstraint) ||
		slices.ContainsFunc(slices.Concat(added.checks, added.foreignKeys), valid)
	if rewrites {
		a.warnOfCost(a.table.Name, HazardRewrite, a.saferColumns(), "rewrites every row of %s, and blocks %s meanwhile.", a.table.Name, a.out.lock.Blocks())
	}
	a.warnOfIndexes(added, func(def ddl.Member, index catalog.Index) string {
		c, _ := def.Def.ConstraintOf(index)
		if c.Kind == catalog.Exclusion || c.IsDeferrable || len(a.cmd.Actions) > 1 || a.cmd.Has(script.AddColumn) {
			return ""
		}
		adopt := ddl.Table.Alter(a.table.Name, ddl.AddKeyUsingIndex(index.Name, c.Kind == catalog.PrimaryKey))
		return ddl.CreateIndexConcurrently(a.table.Name, index) + ";\n" + adopt + ";"
	})
}
