package pool

import (
	"strconv"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/gateway/wire"
)

// A connection starts again with no statements once it has prepared this many, or this much SQL.
const (
	mostPrepared      = 512
	mostPreparedBytes = 256 << 10
)

// preparedStatements are the direct statements that a connection keeps from one transaction to the next.
type preparedStatements struct {
	// names holds the name of each by its SQL.
	names        map[string]string
	bytes, count int
	// parsing is the SQL of the one whose Parse is unanswered.
	parsing string
}

func (p *preparedStatements) latestName() string { return "shardhelm_" + strconv.Itoa(p.count) }

// Prepare buffers a Parse, unless the connection has the statement already, and returns the statement's name.
func (c *Conn) Prepare(sql []byte, types []uint32) string {
	p := &c.prepared
	if name, found := p.names[string(sql)]; found {
		return name
	}
	if len(p.names) >= mostPrepared || p.bytes > mostPreparedBytes || p.names == nil {
		for _, name := range p.names {
			c.Send(&pgproto3.Close{ObjectType: wire.OfStatement, Name: name})
		}
		p.names, p.bytes = map[string]string{}, 0
	}
	p.count, p.parsing = p.count+1, string(sql)
	c.Send(&pgproto3.Parse{Name: p.latestName(), Query: p.parsing, ParameterOIDs: types})
	return p.latestName()
}

func (p *preparedStatements) noteParsed() {
	if p.parsing != "" {
		p.names[p.parsing], p.bytes, p.parsing = p.latestName(), p.bytes+len(p.parsing), ""
	}
}
