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

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/shardhelm/shardhelm/internal/sqltext"
)

// Script is the part of a file that is meant to run.
type Script struct {
	// Text is the whole file as UTF-8 with plain line breaks. Parsing it gives the same script.
	Text       string
	Statements []Statement
	// Autocommit says that the file asks for a transaction per statement.
	Autocommit bool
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
	// Confined says that it reads no rows and locks no relation other than those it names.
	Confined bool
	// Temporary is the temporary relation that it creates, if any.
	Temporary string

	tree *pg.RawStmt
}

// Position is a place in a file. Both numbers start at 1, and a column counts characters.
type Position struct{ Line, Column int }

func (p Position) String() string { return fmt.Sprintf("Line %d, column %d", p.Line, p.Column) }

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
	statements, err := parseStatements(up)
	if err != nil {
		return Script{}, explain(up, err)
	}
	return Script{Text: text, Statements: statements, Autocommit: autocommit}, nil
}

// Checksum identifies a decoded file, whatever its encoding and line breaks were.
func Checksum(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

func parseStatements(text string) ([]Statement, error) {
	src, trees, err := parse(text)
	if err != nil {
		return nil, err
	}
	statements := make([]Statement, len(trees))
	for i, tree := range trees {
		statements[i] = src.classify(tree)
	}
	return statements, nil
}

// parse is the only way to the parser, since it first makes sure that the text cannot crash it.
func parse(text string) (*source, []*pg.RawStmt, error) {
	src, err := scan(text)
	if err != nil {
		return nil, nil, err
	}
	if err := src.checkDepth(); err != nil {
		return nil, nil, err
	}
	tree, err := pg.Parse(text)
	if err != nil {
		return nil, nil, src.syntaxError(err)
	}
	return src, tree.GetStmts(), nil
}
