package drift

import (
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

func (c *comparison) compareColumns() {
	var order []string
	for _, have := range c.have.Columns {
		if _, wanted := c.want.Column(have.Name); wanted {
			order = append(order, have.Name)
		} else {
			c.extraColumn(have)
		}
	}
	inPlace := true
	for i, want := range c.want.Columns {
		// Changes reach a copy as whole rows, so there alone the order matters.
		inPlace = inPlace && (c.site.role != asCopy || i < len(order) && order[i] == want.Name)
		switch have, found := c.have.Column(want.Name); {
		case !found:
			c.missingColumn(want)
		case !inPlace:
			c.remakeColumn("Column %s is out of order.", want, have)
		case have.Generated != want.Generated || want.IsGenerated() && !sqltext.SameDefinition(have.Expression, want.Expression):
			c.remakeColumn("Column %s is generated differently.", want, have)
		default:
			c.compareType(want, have)
			c.compareDefault(want, have)
			c.compareNotNull(want, have)
		}
	}
}

// describe shows a column as CREATE TABLE would take it.
func describe(column catalog.Column) string {
	column.NotNullName = ""
	return ddl.ColumnDefinition(column)
}

// reshape changes the set of columns or their types, in which a partition follows its table.
func (c *comparison) reshape(actions ...string) fix {
	if c.relation.ParentOID != 0 {
		return fix{}
	}
	return c.alter(alterColumns, actions...)
}

// guard keeps older snapshots from reading a rewritten placement as empty.
func (c *comparison) guard() fix {
	if !c.site.placement() {
		return fix{}
	}
	return c.at(alterColumns, ddl.GuardNow(c.name))
}

// endangers returns a hazard to a column's values, unless the table is a router and has none.
func (c *comparison) endangers(code, format, column string) verdict.Hazard {
	if c.site.role == asRouter {
		return verdict.Hazard{}
	}
	return verdict.Hazard{Code: code, Message: fmt.Sprintf(format, sqltext.Ident(column), c.site.root().Name)}
}

func (c *comparison) extraColumn(have catalog.Column) {
	column := sqltext.Ident(have.Name)
	c.add(difference{
		message: fmt.Sprintf("Column %s is not in the template.", column), have: describe(have), columns: true,
		fixes:  []fix{c.reshape("DROP COLUMN " + column)},
		hazard: c.endangers(dropsColumn, "Column %s of %s is dropped with its values. If it was only renamed, rename it back instead.", have.Name),
	})
}

func (c *comparison) missingColumn(want catalog.Column) {
	d := difference{message: fmt.Sprintf("Column %s is missing.", sqltext.Ident(want.Name)), want: describe(want), columns: true, fixes: c.addColumn(want)}
	if c.site.role == asSource {
		d.message += " A repair brings it back with its default, in the copies too."
	}
	if want.Identity != "" {
		d.obstacle = c.lostIdentity(want)
	}
	c.add(d)
}

// addColumn leaves NOT NULL until a copy has its values again.
func (c *comparison) addColumn(want catalog.Column) []fix {
	nullable := want
	nullable.NotNull, nullable.NotNullName = false, ""
	fixes := []fix{c.reshape(ddl.AddColumn(nullable, want.Expression))}
	if want.Expression != "" {
		fixes = append(fixes, c.guard())
	}
	if want.NotNull {
		fixes = append(fixes, c.alter(addParts, "ALTER "+sqltext.Ident(want.Name)+" SET NOT NULL"))
	}
	return fixes
}

func (c *comparison) remakeColumn(format string, want, have catalog.Column) {
	column := sqltext.Ident(want.Name)
	d := difference{
		message: fmt.Sprintf(format, column), want: describe(want), have: describe(have), columns: true,
		fixes: slices.Insert(c.addColumn(want), 0, c.reshape("DROP COLUMN "+column)),
	}
	if !have.IsGenerated() {
		d.hazard = c.endangers(dropsColumn, "Column %s of %s is dropped with its values, and made anew.", want.Name)
	}
	c.add(d)
}

func typeOf(column catalog.Column) string {
	if column.Collation == "" {
		return column.Type
	}
	return column.Type + " COLLATE " + column.Collation
}

func (c *comparison) compareType(want, have catalog.Column) {
	if sqltext.SameDefinition(typeOf(want), typeOf(have)) {
		return
	}
	column := sqltext.Ident(want.Name)
	actions := []string{"ALTER " + column + " TYPE " + typeOf(want)}
	if !want.IsGenerated() {
		actions[0] += " USING " + column + "::" + want.Type
		if have.Expression != "" {
			// A default that cannot be cast would stop the change.
			actions = []string{ddl.DropDefault(want.Name), actions[0]}
		}
	}
	c.add(difference{
		message: fmt.Sprintf("Column %s has another type.", column), want: typeOf(want), have: typeOf(have), columns: true,
		fixes:  []fix{c.reshape(actions...), c.guard()},
		hazard: c.endangers(convertsColumn, "The values in column %s of %s are cast to the template's type, which may round them or cut them short.", want.Name),
	})
}

func (c *comparison) compareDefault(want, have catalog.Column) {
	column := sqltext.Ident(want.Name)
	// A partition's identity is its table's.
	if want.Identity != have.Identity && c.member.ParentID == 0 {
		d := difference{message: fmt.Sprintf("Column %s differs in its identity.", column), obstacle: c.lostIdentity(want)}
		if want.Identity == "" {
			d.obstacle, d.fixes = "", []fix{c.alter(dropParts, "ALTER "+column+" DROP IDENTITY")}
		}
		c.add(d)
	}
	if sqltext.SameDefinition(want.Expression, have.Expression) {
		return
	}
	action := ddl.DropDefault(want.Name)
	if want.Expression != "" {
		action = "ALTER " + column + " SET DEFAULT (" + want.Expression + ")"
	}
	c.add(difference{
		message: fmt.Sprintf("Column %s has another default.", column), want: want.Expression, have: have.Expression,
		fixes: []fix{c.at(addParts, c.member.Def.WithSearchPath(ddl.Alter(c.name, true, action)...)...)},
	})
}

func (c *comparison) lostIdentity(want catalog.Column) string {
	return fmt.Sprintf("Column %s of %s must be an identity column, and only you can say where its sequence should go on. Restore it on %s.",
		sqltext.Ident(want.Name), c.name, c.site.node)
}

func (c *comparison) compareNotNull(want, have catalog.Column) {
	switch column := sqltext.Ident(want.Name); {
	case want.NotNull && !have.NotNull:
		c.add(difference{message: fmt.Sprintf("Column %s lacks NOT NULL.", column), fixes: []fix{c.alter(addParts, "ALTER "+column+" SET NOT NULL")}})
	case have.NotNull && !want.NotNull:
		c.add(difference{
			message: fmt.Sprintf("Column %s is NOT NULL, unlike the template's.", column), fixes: []fix{c.alter(alterColumns, "ALTER "+column+" DROP NOT NULL")},
		})
	}
}
