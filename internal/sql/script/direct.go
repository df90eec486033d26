package script

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// ShardedTable is what the proof needs to know of a distributed or a reference table.
type ShardedTable struct {
	Name sqltext.Name
	// Group is 0 for a reference table, which has no Key either.
	Group   int32
	Key     string
	Columns []ShardedColumn
	// Triggers names one trigger for each of INSERT, UPDATE and DELETE that has any.
	Triggers map[Verb]string
	// HasPoliciesOrRules says that the coordinator rewrites statements on it.
	HasPoliciesOrRules bool
	// HasOwnCasts says that a function of the application's casts to or from the type of a column. A worker would go by the text.
	HasOwnCasts bool
}

// ShardedColumn is a column of a ShardedTable.
type ShardedColumn struct {
	Name string `json:"name"`
	// Default is SQL, or empty. For an identity column it is a call that takes the next value.
	Default string `json:"default"`
	// Indexed says that an index starts with the column, or that the primary key has it.
	Indexed bool `json:"indexed"`
}

func (t *ShardedTable) column(name string) (ShardedColumn, bool) {
	if i := slices.IndexFunc(t.Columns, func(c ShardedColumn) bool { return c.Name == name }); i >= 0 {
		return t.Columns[i], true
	}
	return ShardedColumn{}, false
}

// DirectNames tells the proof what the names in a statement mean. Where a name could mean several things, an answer holds for all.
type DirectNames interface {
	// Table returns nil for a relation that the workers do not have.
	Table(relation sqltext.Name) *ShardedTable
	RunsOnWorkers(function sqltext.Name) bool
	// HasOneValue reports whether a function returns a single value, which is the same throughout a statement.
	HasOneValue(function sqltext.Name) bool
	IsFunction(name string) bool
	WorkersHaveOperator(operator sqltext.Name) bool
	WorkersHaveType(name sqltext.Name) bool
}

// PieceKind says what stands at one place of a Template.
type PieceKind byte

// The kinds. Each has an index, apart from text.
const (
	TextPiece PieceKind = 0
	// LiteralPiece is one of the statement's constants, ParameterPiece one of its parameters, and ValuePiece one of its Values.
	LiteralPiece   PieceKind = 'l'
	ParameterPiece PieceKind = 'p'
	ValuePiece     PieceKind = 'v'
	// SchemaPiece is the schema that holds one of its Tables on the worker.
	SchemaPiece PieceKind = 's'
)

// Piece is a part of a Template. Its index counts from 0.
type Piece struct {
	Kind  PieceKind
	Index int
	Text  string
}

// mark returns the piece as it stands in SQL that is to become a Template.
func (p Piece) mark() string { return fmt.Sprintf("\x00%c%d\x00", p.Kind, p.Index) }

// Template is SQL with gaps.
type Template []Piece

func newTemplate(marked string) (t Template) {
	for i, part := range strings.Split(marked, "\x00") {
		if i%2 == 0 {
			t = append(t, Piece{Text: part})
		} else {
			index, _ := strconv.Atoi(part[1:]) // mark has written it
			t = append(t, Piece{Kind: PieceKind(part[0]), Index: index})
		}
	}
	return t
}

// Operand is a constant, a parameter or a value, as a condition or an insert uses it.
type Operand struct {
	Piece
	Negated bool
	// Cast is the type that it is cast to, if any.
	Cast sqltext.Name
	// CastToArray says that the cast is to an array of that type.
	CastToArray bool
}

func (o Operand) mark() string {
	sql := o.Piece.mark()
	if o.Negated {
		sql = "- " + sql
	}
	switch {
	case o.CastToArray:
		return "CAST(" + sql + " AS " + o.Cast.String() + "[])"
	case o.Cast.Name != "":
		return "CAST(" + sql + " AS " + o.Cast.String() + ")"
	}
	return sql
}

// Privilege is one that a statement needs on the whole of one of its Tables.
type Privilege struct {
	Table int
	Verb  string
}

// Direct is a statement that gives on one shard what it gives on the whole tables, if all its Keys lie on that shard.
type Direct struct {
	SQL Template
	// Tables holds the relations that it names, and Names each as it is written.
	Tables []*ShardedTable
	Names  []sqltext.Name
	Needs  []Privilege
	// Writes says that it writes or locks rows, and Inserts that one of its keys is stored.
	Writes, Inserts bool

	Keys []Operand
	// Lookup is set if it has no Keys. It is a query that gives a row on each shard that has rows for the statement.
	Lookup Template
	// Values is a query, for the client's own session, of what the statement takes from that. It is nil if there is nothing.
	Values Template
	// ValuesMayWrite says that this calls a volatile function other than those of sequences.
	ValuesMayWrite bool
	// Fixed holds those of its constants on which its types depend. It is proved only for their present values.
	Fixed []int
	// Compared holds those that it compares with a column by =, where a parameter of the constant's type means the same.
	// Limits holds those of its LIMIT clauses.
	Compared, Limits []int
}

// NotDirectError says why a statement must be routed, and what would change that. It holds none of the statement's constants.
type NotDirectError struct{ Reason string }

func (e *NotDirectError) Error() string { return e.Reason }

// ProveDirect returns how a statement runs on one shard, or else a *NotDirectError. The statement must be valid.
func ProveDirect(sql string, literals []Literal, names DirectNames) (*Direct, error) {
	src, tree, err := parseOne(sql)
	if err != nil || src.abridged != "" {
		return nil, &NotDirectError{"It is too long, or the gateway's parser does not accept it."}
	}
	p := &prover{src: src, names: names, statement: unwrap(tree.GetStmt()), itemsByName: map[string][]*fromItem{}, evaluated: map[*pg.Node]int{}}
	for _, step := range []func(){func() { p.matchLiterals(literals) }, p.checkExpressions, p.readStatement, p.checkColumns, p.holdTables} {
		if step(); p.reason != "" {
			return nil, &NotDirectError{p.reason}
		}
	}
	p.result.SQL = newTemplate(p.render(src.whole(), p.replacements))
	if len(p.values) > 0 {
		p.result.Values = newTemplate("SELECT " + strings.Join(p.values, ", "))
	}
	return &p.result, nil
}

// reject notes the first reason for which the statement is not direct.
func (p *prover) reject(format string, args ...any) {
	if p.reason == "" {
		p.reason = fmt.Sprintf(format, args...)
	}
}

var constantTokens = []pg.Token{pg.Token_ICONST, pg.Token_FCONST, pg.Token_SCONST, pg.Token_BCONST, pg.Token_XCONST, pg.Token_USCONST}

// matchLiterals makes sure that the parser has found the very constants that the shape leaves out.
func (p *prover) matchLiterals(literals []Literal) {
	p.literalAt = map[int]int{}
	for i, t := range p.src.tokens {
		if !slices.Contains(constantTokens, t.kind()) {
			continue
		}
		n := len(p.literalAt)
		if n >= len(literals) || literals[n].Start != int(t.start) || len(literals[n].Text) != int(t.end-t.start) {
			p.reject("It spells a constant in a rare way.")
			return
		}
		p.literalAt[i] = n
	}
	if len(p.literalAt) != len(literals) {
		p.reject("It spells a constant in a rare way.")
	}
}

// render returns some tokens without comments, and with marks for their constants and parameters.
func (p *prover) render(sp span, replacements []replacement) string {
	return spliceWith(sp, replacements, func(sp span) string {
		words := make([]string, 0, sp.to-sp.from)
		for i := sp.from; i < sp.to; i++ {
			if piece, isOperand := p.pieceAt(i); isOperand {
				words = append(words, piece.mark())
			} else {
				words = append(words, p.src.slice(span{i, i + 1}))
			}
		}
		return strings.Join(words, " ")
	})
}

func (p *prover) pieceAt(token int) (Piece, bool) {
	if p.src.kind(token) == pg.Token_PARAM {
		number, err := strconv.Atoi(p.src.word(token)[1:])
		return Piece{Kind: ParameterPiece, Index: number - 1}, err == nil && number > 0
	}
	index, isLiteral := p.literalAt[token]
	return Piece{Kind: LiteralPiece, Index: index}, isLiteral
}
