package script

import (
	"cmp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Fragment is a statement or an expression, with what it names. A name without a schema is as written.
type Fragment struct {
	Relations, Functions, Types []sqltext.Name
	// Constants holds the expressions, such as now(), whose one value in a
	// transaction would differ from node to node.
	Constants []string
	// UsesCTID says that it tells rows apart by their place on disk.
	UsesCTID bool

	src          *source
	span         span
	replaceables []replaceable
}

// replaceable is a relation's name or a constant, which Render can replace.
type replaceable struct {
	span     span
	relation sqltext.Name
}

var constantFunctions = []string{
	"now", "transaction_timestamp", "statement_timestamp", "current_database", "current_schema", "current_setting",
}

// ParseExpression reads an expression, such as a default from the catalog.
func ParseExpression(expression string) (Fragment, error) {
	src, tree, err := parseOne("SELECT " + expression)
	if err != nil {
		return Fragment{}, err
	}
	return src.fragment(span{1, len(src.tokens)}, tree), nil
}

func (s *source) fragment(sp span, tree proto.Message) Fragment {
	f := Fragment{src: s, span: sp}
	walk(tree, func(node proto.Message) bool {
		switch node := node.(type) {
		case *pg.RangeVar:
			f.Relations = append(f.Relations, relationName(node))
			f.replaceables = append(f.replaceables, replaceable{s.dotted(s.at(node.GetLocation())), relationName(node)})
		case *pg.DefElem:
			if node.GetDefname() == "sequence_name" {
				f.replaceables = append(f.replaceables, replaceable{s.dotted(s.at(node.GetLocation()) + 2), nameOf(objectParts(node.GetArg()))})
			}
		case *pg.TypeName:
			f.Types = append(f.Types, nameOf(words(node.GetNames())))
		case *pg.ColumnRef:
			f.UsesCTID = f.UsesCTID || nameOf(words(node.GetFields())).Name == "ctid"
		case *pg.SQLValueFunction:
			f.addConstant(s.at(node.GetLocation()))
		case *pg.FuncCall:
			if isConstant(node) {
				f.addConstant(s.at(node.GetLocation()))
				return false
			}
			f.Functions = append(f.Functions, nameOf(words(node.GetFuncname())))
		}
		return true
	})
	f.addOmittedConstants()
	f.Relations, f.Functions, f.Types, f.Constants = distinct(f.Relations), distinct(f.Functions), distinct(f.Types), distinct(f.Constants)
	slices.SortFunc(f.replaceables, func(a, b replaceable) int { return cmp.Compare(a.span.from, b.span.from) })
	return f
}

func isConstant(call *pg.FuncCall) bool {
	name := nameOf(words(call.GetFuncname()))
	return (name.Schema == "" || name.Schema == "pg_catalog") && slices.Contains(constantFunctions, name.Name) &&
		len(collect[*pg.ColumnRef](call))+len(collect[*pg.SubLink](call)) == 0
}

func (f *Fragment) addConstant(at int) {
	sp := f.src.dotted(at)
	if f.src.word(sp.to) == "(" {
		sp.to = f.src.skip(sp.to)
	}
	f.Constants = append(f.Constants, f.src.slice(sp))
	f.replaceables = append(f.replaceables, replaceable{span: sp})
}

// distinct keeps the first of each item.
func distinct[T comparable](list []T) []T {
	seen := map[T]bool{}
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool {
		repeated := seen[item]
		seen[item] = true
		return repeated
	})
}

// Empty reports whether there is no such fragment.
func (f Fragment) Empty() bool { return f.span.from >= f.span.to }

// String returns the fragment as written.
func (f Fragment) String() string { return f.src.slice(f.span) }

// Start returns where the fragment starts.
func (f Fragment) Start() Position { return f.src.position(int(f.src.tokens[f.span.from].start)) }

// Line returns the line on which the fragment starts.
func (f Fragment) Line() int { return f.src.line(int(f.src.tokens[f.span.from].start)) }

// Substitution says what Render replaces. Its zero value replaces nothing.
type Substitution struct {
	// Relation returns the name to write for a relation.
	Relation func(sqltext.Name) sqltext.Name
	// Constants holds SQL for some of the fragment's constants.
	Constants map[string]string
}

// Render returns the fragment with names and constants replaced.
func (f Fragment) Render(with Substitution) Text { return f.render(with, nil) }

// render is Render that also leaves out the omitted spans.
func (f Fragment) render(with Substitution, omitted []span) Text {
	type edit struct {
		span span
		sql  string
	}
	var edits []edit
	for _, sp := range omitted {
		edits = append(edits, edit{span: sp})
	}
	for _, h := range f.replaceables {
		if h.relation.Name != "" && with.Relation != nil {
			edits = append(edits, edit{h.span, with.Relation(h.relation).String()})
		} else if value, given := with.Constants[f.src.slice(h.span)]; given && h.relation.Name == "" {
			edits = append(edits, edit{h.span, value})
		}
	}
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Compare(a.span.from, b.span.from) })

	t := Text{src: f.src}
	var sql strings.Builder
	write := func(sp span, text string) {
		if text != "" {
			if sql.Len() > 0 {
				sql.WriteByte(' ')
			}
			t.pieces = append(t.pieces, piece{at: sql.Len(), from: sp})
			sql.WriteString(text)
		}
	}
	next := f.span.from
	for _, e := range edits {
		if e.span.from >= next && e.span.to <= f.span.to {
			write(span{next, e.span.from}, f.src.slice(span{next, e.span.from}))
			write(e.span, e.sql)
			next = e.span.to
		}
	}
	write(span{next, f.span.to}, f.src.slice(span{next, f.span.to}))
	t.SQL = sql.String()
	return t
}

// Text is SQL to send, which knows where each part of it stands in the file.
type Text struct {
	SQL    string
	src    *source
	pieces []piece
}

// piece says that the SQL from an offset on stands for some tokens.
type piece struct {
	at   int
	from span
}

// Locate returns the place in the file of a position that PostgreSQL reports in the SQL.
func (t Text) Locate(position int32) Position {
	offset := byteOffset(t.SQL, int(position))
	for _, p := range slices.Backward(t.pieces) {
		if p.at <= offset {
			start := int(t.src.tokens[p.from.from].start)
			if strings.HasPrefix(t.SQL[p.at:], t.src.slice(p.from)) {
				start = min(start+offset-p.at, len(t.src.text))
			}
			return t.src.position(start)
		}
	}
	return Position{}
}
