package script

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// tableUse is one mention of a table in a statement.
type tableUse struct {
	*ShardedTable
	// index is the table's place in Direct.Tables, and name what the statement calls it here.
	index int
	name  string
	// held says that only its rows on one shard can matter to the statement.
	held bool
	// merged says that it is the target of a MERGE. Its old rows then matter too, so the keys of its new ones do not hold it.
	merged bool
}

// keyTerm is what is known of an expression that may be a key. Its zero value knows nothing.
type keyTerm struct {
	// of says that it is the key of a row of that table, or NULL. own says that it names the column itself, and not a subquery's output.
	of  *tableUse
	own bool
	// operands says that it is one of these.
	operands []Operand
}

// output is a column of a subquery.
type output struct {
	name string
	term keyTerm
}

// fromItem is a table, a subquery or a function in a FROM clause, or a join of two items.
type fromItem struct {
	name string
	use  *tableUse
	// outputs holds some of a subquery's columns. They are in their places if complete says that there are no others.
	outputs  []output
	complete bool

	left, right *fromItem
	joinType    pg.JoinType
	using       []string
}

// leaves returns the items that are no joins.
func (item *fromItem) leaves() []*fromItem {
	if item.left == nil {
		return []*fromItem{item}
	}
	return append(item.left.leaves(), item.right.leaves()...)
}

func (item *fromItem) surelyHas(column string) bool {
	_, found, _ := item.column(column)
	return found
}

// column finds a column by its name. If it does not, sure says that the item has none.
func (item *fromItem) column(name string) (term keyTerm, found, sure bool) {
	switch {
	case item.use != nil:
		if _, found = item.use.column(name); name == item.use.Key {
			term = keyTerm{of: item.use, own: true}
		}
		return term, found, true
	case item.left == nil:
		if i := slices.IndexFunc(item.outputs, func(o output) bool { return o.name == name }); i >= 0 {
			term = item.outputs[i].term
			term.own = false
			return term, true, true
		}
		return term, false, item.complete
	}
	left, inLeft, leftSure := item.left.column(name)
	right, inRight, rightSure := item.right.column(name)
	switch merged := slices.Contains(item.using, name); {
	case merged && item.joinType == pg.JoinType_JOIN_FULL:
		return keyTerm{}, true, true
	case merged && item.joinType == pg.JoinType_JOIN_RIGHT, !merged && inRight:
		return right, true, true
	case merged, inLeft:
		return left, true, true
	}
	return keyTerm{}, false, leftSure && rightSure
}

// queryScope is the names that an expression can see. It relies on the statement being valid, so that no name is ambiguous.
type queryScope struct {
	outer *queryScope
	items []*fromItem
	// queries holds those of a WITH clause.
	queries map[string]*fromItem
}

func (s *queryScope) with(items ...*fromItem) *queryScope { return &queryScope{outer: s, items: items} }

func (s *queryScope) leaves() (all []*fromItem) {
	for _, item := range s.items {
		all = append(all, item.leaves()...)
	}
	return all
}

func (s *queryScope) commonTable(name string) *fromItem {
	if s == nil {
		return nil
	}
	return cmp.Or(s.queries[name], s.outer.commonTable(name))
}

// resolve returns what is known of a column.
func (s *queryScope) resolve(column *pg.ColumnRef) keyTerm {
	fields := words(column.GetFields())
	name := nameOf(fields)
	for ; s != nil && name.Name != ""; s = s.outer {
		items, sure := s.items, true
		if len(fields) > 1 {
			items = slices.DeleteFunc(s.leaves(), func(item *fromItem) bool { return item.name != name.Schema })
		}
		for _, item := range items {
			term, found, lacksIt := item.column(name.Name)
			// With a schema, the name means a table, which a subquery of the same name does not hide.
			if found && (len(fields) < 3 || item.use != nil && item.use.Name.Schema == fields[len(fields)-3]) {
				return term
			}
			sure = sure && lacksIt && len(fields) == 1
		}
		if !sure {
			break
		}
	}
	return keyTerm{}
}

// renamed returns a subquery's item under an alias.
func (item *fromItem) renamed(name string, columns []*pg.Node) *fromItem {
	alias := &fromItem{name: name, outputs: slices.Clone(item.outputs), complete: item.complete}
	if len(columns) > 0 && (!item.complete || len(columns) > len(item.outputs)) {
		alias.outputs, alias.complete = nil, false
		for _, column := range words(columns) {
			alias.outputs = append(alias.outputs, output{name: column})
		}
		return alias
	}
	for i, column := range words(columns) {
		alias.outputs[i].name = column
	}
	return alias
}
