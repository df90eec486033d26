package session

import (
	"encoding/binary"

	"github.com/shardhelm/shardhelm/internal/gateway/direct"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/sql/script"
)

// prepared is one statement as the client has sent it, in a Query, a Parse or a PREPARE.
// If its shape is known, it is parsed only once it is routed.
type prepared struct {
	sql string
	// shape is nil if the gateway does not look into the statement.
	shape    *direct.Shape
	literals []script.Literal
	request  *script.Request

	name string
	// types holds those that the client has given its parameters.
	types []uint32
	// onCoordinator says that the coordinator has it under its name. Otherwise unsent is its Parse, if it has come in one.
	onCoordinator bool
	unsent        []byte
	// plan is the latest that it has had.
	plan *direct.Plan
}

// unknownStatement stands for a prepared statement that the gateway has not seen being made, as within a function.
var unknownStatement = &prepared{request: unknownRequest, onCoordinator: true}

// unreadShape is the shape under which the statements are counted that have none.
const unreadShape = "(statements that the gateway does not look into)"

// readStatements reads a query string, and returns at least one statement.
func (s *Session) readStatements(raw string) []*prepared {
	if s.misreads(raw) {
		return []*prepared{{request: script.Unparsed(s.decodeText(raw))}}
	}
	whole := &prepared{sql: s.decodeText(raw)}
	if s.findShape(whole); whole.shape != nil {
		return []*prepared{whole}
	}
	requests := s.readRequests(raw)
	statements := make([]*prepared, len(requests))
	for i, r := range requests {
		statements[i] = &prepared{sql: r.SQL, request: r}
		// What the parser rejects for one constant, it may accept for another.
		if s.findShape(statements[i]) && statements[i].shape == nil && !r.Unparsed {
			statements[i].shape = s.server.Shapes.Add(string(s.shapeBuffer), r.Outline())
		}
	}
	return statements
}

// findShape looks a statement's shape up, leaves its text in the session's buffer, and reports whether it has one.
func (s *Session) findShape(p *prepared) (hasShape bool) {
	if cap(s.shapeBuffer) > direct.LongestShape {
		s.shapeBuffer = nil
	}
	if len(p.sql) > longestDirect {
		return false
	}
	s.shapeBuffer, p.literals, hasShape = script.AppendShape(s.shapeBuffer[:0], nil, p.sql)
	if hasShape = hasShape && len(s.shapeBuffer) <= direct.LongestShape; hasShape {
		p.shape = s.server.Shapes.Find(s.shapeBuffer)
	}
	return hasShape
}

// outline returns what is known of the statement without parsing it.
func (p *prepared) outline() *script.Request {
	if p.request == nil {
		return p.shape.Outline
	}
	return p.request
}

func (p *prepared) parsed() *script.Request {
	if p.request == nil {
		if p.request = p.shape.Outline.WithSQL(p.sql); p.request == nil {
			p.request = script.ReadRequests(p.sql)[0]
		}
	}
	return p.request
}

func (p *prepared) planKey(context *direct.Context) direct.PlanKey {
	var types []byte
	for _, oid := range p.types {
		types = binary.BigEndian.AppendUint32(types, oid)
	}
	return direct.PlanKey{Shape: p.shape, Context: context.Key, Types: string(types)}
}

// statementNamed returns one of the client's prepared statements.
func (s *Session) statementNamed(name string) *prepared {
	if p := s.statements[name]; p != nil {
		return p
	}
	return unknownStatement
}

// sendStatement makes the coordinator's statement of some name the client's. The unnamed one may never have got there.
func (s *Session) sendStatement(name string) {
	switch p := s.statements[name]; {
	case p == nil && name == "":
		s.closeOwn(wire.OfStatement, "")
	case p != nil && !p.onCoordinator:
		sent := s.forward(wire.Parse, p.unsent)
		p.onCoordinator, sent.own, sent.undo = true, true, func() { p.onCoordinator = false }
	}
}
