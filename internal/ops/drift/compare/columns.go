package compare

import (
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/diff"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

func (c *comparison) compareColumns() {
	for _, column := range diff.Columns(c.have.Columns, c.want.Columns) {
		switch {
		case column.Extra():
			c.extraColumn(*column.Have)
		case column.Missing():
			c.missingColumn(*column.Want)
		// Changes reach a copy as whole rows, so the order of columns matters only there.
		case column.Position && c.site.Role == Copy:
			c.recreateColumn("Column %s is out of order.", *column.Want, *column.Have)
		case column.Generation:
			c.recreateColumn("Column %s is generated differently.", *column.Want, *column.Have)
		default:
			c.alterColumn(column)
		}
	}
}

// columnSQL shows a column as CREATE TABLE would take it.
func columnSQL(column catalog.Column) string {
	column.NotNullName = ""
	return ddl.ColumnDefinition(column)
}

// alterColumnSet adds, drops or retypes columns. It skips a partition, which takes such changes from its partitioned table.
func (c *comparison) alterColumnSet(actions ...string) fix {
	if c.relation.ParentOID != 0 {
		return fix{}
	}
	return c.alter(alterColumns, actions...)
}

// guard keeps older snapshots from reading a rewritten placement as empty.
func (c *comparison) guard() fix {
	if !c.site.isPlacement() {
		return fix{}
	}
	return c.at(alterColumns, ddl.GuardNow(c.name))
}

// hazardTo returns a hazard to a column's values, unless the table is a router and has none.
func (c *comparison) hazardTo(code, format, column string) verdict.Hazard {
	if c.site.Role == Router {
		return verdict.Hazard{}
	}
	return verdict.Hazard{Code: code, Message: fmt.Sprintf(format, sqltext.Ident(column), c.site.Root().Name)}
}

func (c *comparison) extraColumn(have catalog.Column) {
	c.add(Difference{
		Message: fmt.Sprintf("Column %s is not in the template.", sqltext.Ident(have.Name)), Have: columnSQL(have), columns: true,
		fixes:  []fix{c.alterColumnSet(ddl.DropColumn(have.Name))},
		hazard: c.hazardTo(dropsColumn, "Column %s of %s is dropped with its values. If it was only renamed, rename it back instead.", have.Name),
	})
}

func (c *comparison) missingColumn(want catalog.Column) {
	d := Difference{Message: fmt.Sprintf("Column %s is missing.", sqltext.Ident(want.Name)), Want: columnSQL(want), columns: true, fixes: c.addColumn(want)}
	if c.site.Role == ReferenceTable {
		d.Message += " A repair brings it back with its default, in the copies too."
	}
	if want.Identity != "" {
		d.obstacle = c.lostIdentity(want)
	}
	c.add(d)
}

// addColumn puts off NOT NULL until a later stage, by which a copy has its values again.
func (c *comparison) addColumn(want catalog.Column) []fix {
	nullable := want
	nullable.NotNull, nullable.NotNullName = false, ""
	fixes := []fix{c.alterColumnSet(ddl.AddColumn(nullable, want.Expression))}
	if want.Expression != "" {
		fixes = append(fixes, c.guard())
	}
	if want.NotNull {
		fixes = append(fixes, c.alter(addParts, ddl.SetNotNull(want.Name, true)))
	}
	return fixes
}

func (c *comparison) recreateColumn(format string, want, have catalog.Column) {
	d := Difference{
		Message: fmt.Sprintf(format, sqltext.Ident(want.Name)), Want: columnSQL(want), Have: columnSQL(have), columns: true,
		fixes: slices.Insert(c.addColumn(want), 0, c.alterColumnSet(ddl.DropColumn(want.Name))),
	}
	if !have.IsGenerated() {
		d.hazard = c.hazardTo(dropsColumn, "Column %s of %s is dropped with its values, and made anew.", want.Name)
	}
	c.add(d)
}

// alterColumn reports the differences that can be repaired without dropping the column.
func (c *comparison) alterColumn(column diff.Column) {
	want, have, name := *column.Want, *column.Have, sqltext.Ident(column.Want.Name)
	if column.Type {
		c.add(Difference{
			Message: fmt.Sprintf("Column %s has another type.", name), Want: ddl.CollatedType(want), Have: ddl.CollatedType(have), columns: true,
			fixes:  []fix{c.alterColumnSet(ddl.CastColumn(have, want)...), c.guard()},
			hazard: c.hazardTo(convertsColumn, "The values in column %s of %s are cast to the template's type, which may round them or cut them short.", want.Name),
		})
	}
	// A partition takes its identity from its partitioned table.
	if column.Identity && c.member.ParentID == 0 {
		d := Difference{Message: fmt.Sprintf("Column %s differs in its identity.", name), obstacle: c.lostIdentity(want)}
		if want.Identity == "" {
			d.obstacle, d.fixes = "", []fix{c.alter(dropParts, ddl.DropColumnIdentity(want.Name))}
		}
		c.add(d)
	}
	if column.Default {
		c.add(Difference{
			Message: fmt.Sprintf("Column %s has another default.", name), Want: want.Expression, Have: have.Expression,
			fixes: []fix{c.at(addParts, c.member.Def.WithSearchPath(ddl.Alter(c.name, true, ddl.SetDefault(want.Name, want.Expression))...)...)},
		})
	}
	if column.NotNull {
		message, when := "Column %s is NOT NULL, unlike the template's.", alterColumns
		if want.NotNull {
			message, when = "Column %s lacks NOT NULL.", addParts
		}
		c.add(Difference{Message: fmt.Sprintf(message, name), fixes: []fix{c.alter(when, ddl.SetNotNull(want.Name, want.NotNull))}})
	}
}

func (c *comparison) lostIdentity(want catalog.Column) string {
	return fmt.Sprintf("Column %s of %s must be an identity column, and only you can say where its sequence should go on. Restore it on %s.",
		sqltext.Ident(want.Name), c.name, c.site.Node)
}
