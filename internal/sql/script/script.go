// Package script turns SQL text into classified statements. It touches no
// database, and is the only user of the parser.
//
// A statement is never printed back from its tree. What reaches a server is the
// user's own text with names replaced, so an error there has a place in the file.
package script

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"iter"
	"sort"
	"strings"
	"unicode/utf8"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Script is the part of a file that is meant to run. It keeps no parse trees, which take a hundred times the memory of their text, so a
// statement is parsed each time it is asked for.
type Script struct {
	// Text is the whole file as UTF-8 with plain line breaks. Parsing it gives the same script.
	Text string
	// Autocommit says that the file asks for a transaction per statement.
	Autocommit bool

	src   *source
	spans []span
	// settings and commits hold the indexes of the statements that are a Setting and a Commit.
	settings, commits []int
}

// Len returns the number of statements.
func (s Script) Len() int { return len(s.spans) }

// SQL returns the statement at an index as written.
func (s Script) SQL(index int) string { return s.src.slice(s.spans[index]) }

// Line returns the line on which the statement at an index starts.
func (s Script) Line(index int) int { return s.src.line(int(s.src.tokens[s.spans[index].from].start)) }

// Statement parses the statement at an index.
func (s Script) Statement(index int) Statement {
	src, tree, err := s.src.parseStatement(s.spans[index])
	if err != nil {
		panic(fmt.Sprintf("a statement that Parse accepted does not parse: %v", err))
	}
	return src.classify(tree)
}

// Settings yields the statements before an index whose settings may still hold there. A COMMIT ends those that are local.
func (s Script) Settings(before int) iter.Seq[Statement] {
	return func(yield func(Statement) bool) {
		lastCommit := -1
		if commits := sort.SearchInts(s.commits, before); commits > 0 {
			lastCommit = s.commits[commits-1]
		}
		for _, index := range s.settings[:sort.SearchInts(s.settings, before)] {
			st := s.Statement(index)
			if setting, _ := st.Command.(Setting); (!setting.Local || index > lastCommit) && !yield(st) {
				return
			}
		}
	}
}

// Statement is one statement, without its semicolon.
type Statement struct {
	Fragment
	Command Command
	// Targets holds the relations whose definition it changes.
	Targets []sqltext.Name
	// References holds the tables that its foreign keys point at.
	References []sqltext.Name
	// Objects holds the bare names of the types, functions, collations,
	// extensions and schemas that it alters, replaces or drops.
	Objects []string
	Cascade bool
	Dropped Dropped
	// LocksOnlyNamed says that it reads no rows and locks no relation other than those it names.
	LocksOnlyNamed bool
	// Temporary is the temporary relation that it creates, if any.
	Temporary string

	tree *pg.RawStmt
}

// Position is a place in a file. Both numbers start at 1, and a column counts characters.
type Position struct{ Line, Column int }

func (p Position) String() string { return fmt.Sprintf("Line %d, column %d", p.Line, p.Column) }

// In returns the position as PostgreSQL reports one: the number of a character in the whole text, from 1.
func (p Position) In(text string) int32 {
	before := strings.SplitAfterN(text, "\n", p.Line)
	return int32(utf8.RuneCountInString(strings.Join(before[:max(0, len(before)-1)], "")) + p.Column)
}

// Error says why a file is not a script.
type Error struct {
	Code string
	// At is zero where the fault has no one place.
	At      Position
	Message string
}

func (e *Error) Error() string {
	if e.At == (Position{}) {
		return e.Message
	}
	return e.At.String() + ": " + e.Message
}

// Parse reads a file as people save it. Its error is an *Error.
func Parse(file []byte) (Script, error) {
	text, err := Decode(file)
	if err != nil {
		return Script{}, err
	}
	up, autocommit, err := upSection(text)
	if err != nil {
		return Script{}, err
	}
	s := Script{Text: text, Autocommit: autocommit}
	if up == text {
		up = text // so that only one copy is kept
	}
	if err := s.split(up); err != nil {
		return Script{}, explain(up, err)
	}
	return s, nil
}

// ParseQuery reads a query string, which unlike a file has no sections, and keeps its line breaks. Its error is an *Error.
func ParseQuery(query []byte) (Script, error) {
	s := Script{Text: string(query)}
	return s, s.split(s.Text)
}

// split finds the statements, and makes sure that each parses.
func (s *Script) split(text string) (err error) {
	if s.src, err = prepare(text); err != nil {
		return err
	}
	for sp := range s.src.statements() {
		src, tree, err := s.src.parseStatement(sp)
		if err != nil {
			return err
		}
		if aboutSession(tree.GetStmt()) {
			switch src.classify(tree).Command.(type) {
			case Setting:
				s.settings = append(s.settings, len(s.spans))
			case Commit:
				s.commits = append(s.commits, len(s.spans))
			}
		}
		s.spans = append(s.spans, sp)
	}
	return nil
}

// aboutSession is true of every statement that is a Setting or a Commit, and of few others.
func aboutSession(node *pg.Node) bool {
	targets := node.GetSelectStmt().GetTargetList()
	return node.GetVariableSetStmt() != nil || node.GetTransactionStmt() != nil ||
		len(targets) == 1 && targets[0].GetResTarget().GetVal().GetFuncCall() != nil
}

// Checksum identifies a decoded file, whatever its encoding and line breaks were.
func Checksum(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}
