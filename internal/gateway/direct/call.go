package direct

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/shardhelm/shardhelm/internal/gateway/remote"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
)

// Call is one run of a plan. A session uses the same Call again and again, for the sake of its buffers.
type Call struct {
	*Plan
	literals []script.Literal
	// values holds the parameters and then the plan's values, and formats the format of each.
	values  [][]byte
	formats []int16
	results []int16

	sql, key   []byte
	typeBuffer []uint32
	hashers    map[hasherKey]*shardkey.Hasher
}

// FormatAt returns the format of one of several values, which may have none, one for all, or one each.
func FormatAt(formats []int16, index int) int16 {
	switch len(formats) {
	case 0:
		return pgtype.TextFormatCode
	case 1:
		return formats[0]
	}
	return formats[index]
}

func validFormats(formats []int16, values int) bool {
	return (len(formats) <= 1 || len(formats) == values) && !slices.ContainsFunc(formats, func(format int16) bool { return format&^1 != 0 })
}

// Start begins a run. It returns why this one must be routed, or "".
func (c *Call) Start(plan *Plan, literals []script.Literal, parameters [][]byte, formats, results []int16) (reason string) {
	c.Plan, c.literals, c.results = plan, literals, results
	if len(parameters) != len(c.Parameters) || !validFormats(formats, len(parameters)) || !validFormats(results, len(c.Columns)) {
		return "Its parameters or formats do not fit it."
	}
	c.values, c.formats = append(c.values[:0], parameters...), c.formats[:0]
	const binaryOID = "It sends or asks for a value whose binary form holds a type's OID, such as an array of an enum. Use the text format."
	const clock = "It spells a time as 'now' or 'today', which the coordinator's clock decides. Use now() or current_date."
	for i, oid := range c.Parameters {
		format := FormatAt(formats, i)
		if c.formats = append(c.formats, format); format == pgtype.BinaryFormatCode && !c.isPortable(oid) {
			return binaryOID
		} else if format == pgtype.TextFormatCode && !slices.Contains(stringTypes, oid) && bytes.ContainsAny(parameters[i], "wW") && relativeTime.Match(parameters[i]) {
			return clock
		}
	}
	for i, column := range c.Columns {
		if FormatAt(results, i) == pgtype.BinaryFormatCode && !c.isPortable(column.DataTypeOID) {
			return binaryOID
		}
	}
	for i, index := range c.Fixed {
		if literals[index].Text != c.fixed[i] {
			return "A constant in one of its types differs from call to call."
		}
	}
	if slices.ContainsFunc(literals, readsClock) {
		return clock
	}
	return ""
}

// End lets go of the client's values.
func (c *Call) End() {
	clear(c.values)
	if c.Plan, c.literals, c.results = nil, nil, nil; cap(c.sql) > LongestShape {
		c.sql = nil
	}
}

// stringTypes are those whose values are never read as times.
var stringTypes = []uint32{pgtype.TextOID, pgtype.VarcharOID, pgtype.JSONOID, pgtype.JSONBOID}

// relativeTime finds a word that means another time whenever it is read, where it stands as a time does: alone, or in a range, an array or a row.
var relativeTime = regexp.MustCompile(`(?i)(^|[[({,'"$]|\d )\s*(now|today|tomorrow|yesterday)\s*($|[])},'"$\\\d]|allballs)`)

func readsClock(l script.Literal) bool {
	return strings.ContainsAny(l.Text, "wWyY") && relativeTime.MatchString(l.Text)
}

// ValuesSQL returns the query for the plan's Values, which takes the statement's parameters.
func (p *Plan) ValuesSQL(literals []script.Literal) string {
	var sql []byte
	for _, piece := range p.Values {
		switch piece.Kind {
		case script.LiteralPiece:
			sql = append(sql, literals[piece.Index].Text...)
		case script.ParameterPiece:
			sql = appendParameter(sql, piece.Index)
		default:
			sql = append(sql, piece.Text...)
		}
	}
	return string(sql)
}

// Arguments returns the statement's parameters.
func (c *Call) Arguments() (values [][]byte, formats []int16) {
	return c.values[:len(c.Parameters)], c.formats[:len(c.Parameters)]
}

// SetValues takes the row of that query.
func (c *Call) SetValues(row [][]byte) {
	c.values, c.formats = append(c.values, row...), append(c.formats, c.ValueFormats...)
}

// place returns where a parameter or a value is among the values of a run.
func (p *Plan) place(piece script.Piece) int {
	if piece.Kind == script.ValuePiece {
		return len(p.Parameters) + piece.Index
	}
	return piece.Index
}

func appendParameter(sql []byte, index int) []byte {
	return strconv.AppendInt(append(sql, '$'), int64(index+1), 10)
}

// appendTyped appends a parameter, and names its type if a worker has another OID for that.
func (p *Plan) appendTyped(sql []byte, index int, oid uint32) []byte {
	if oid < firstOwnOID {
		return appendParameter(sql, index)
	}
	found, _ := p.Catalog.Type(oid)
	return append(appendParameter(append(sql, "CAST("...), index), " AS "+found.Name.String()+")"...)
}

func (p *Plan) appendSchema(sql []byte, table, shard int) []byte {
	schemas := p.tables[table].Schemas
	return append(sql, schemas[min(shard, len(schemas)-1)]...)
}

func (p *Plan) appendSerial(sql []byte) []byte {
	return append(strconv.AppendUint(append(sql, " -- "...), p.serial, 10), '\n')
}

// appendSQL appends the statement as it runs on one shard. The given constants become parameters, after all others.
func (p *Plan) appendSQL(sql []byte, literals []script.Literal, shard int, asParameters []int) []byte {
	for _, piece := range p.SQL {
		switch piece.Kind {
		case script.TextPiece:
			sql = append(sql, piece.Text...)
		case script.LiteralPiece:
			if i := slices.Index(asParameters, piece.Index); i >= 0 {
				sql = appendParameter(sql, len(p.types)+i)
			} else {
				sql = append(sql, literals[piece.Index].Text...)
			}
		case script.SchemaPiece:
			sql = p.appendSchema(sql, piece.Index, shard)
		case script.ParameterPiece, script.ValuePiece:
			sql = p.appendTyped(sql, p.place(piece), p.types[p.place(piece)])
		}
	}
	return p.appendSerial(sql)
}

// On fills in what a request needs to run the statement on one shard. named says that the client has prepared it under a name.
func (c *Call) On(shard int, named bool, d *remote.Direct) {
	// A statement that has neither a name nor parameters has its values as constants, so its text is unlikely to come again.
	// If those are only compared with columns, they go as parameters, and the worker need not plan it each time.
	var asParameters []int
	d.Types, d.Reused = c.workerTypes, named || len(c.Parameters) > 0 || len(c.literals) == len(c.Limits)
	if !d.Reused && len(c.literals) == len(c.Compared)+len(c.Limits) && !slices.ContainsFunc(c.literals, isRare) {
		asParameters, d.Reused, c.typeBuffer = c.Compared, true, append(c.typeBuffer[:0], c.workerTypes...)
		for _, index := range asParameters {
			value, _ := c.literals[index].Value() // it is not rare
			c.values, c.formats = append(c.values, append([]byte{}, value...)), append(c.formats, pgtype.TextFormatCode)
			c.typeBuffer = append(c.typeBuffer, literalTypes[c.literals[index].Class])
		}
		d.Types = c.typeBuffer
	}
	c.sql = c.appendSQL(c.sql[:0], c.literals, shard, asParameters)
	d.Worker, d.SQL, d.Writes = c.group.Workers[shard], c.sql, c.Writes
	d.Bind.Parameters, d.Bind.ParameterFormatCodes, d.Bind.ResultFormatCodes = c.values, c.formats, c.results
}

func isRare(l script.Literal) bool {
	_, known := l.Value()
	return !known
}
