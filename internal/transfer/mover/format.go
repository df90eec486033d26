package mover

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
)

var errShortRow = errors.New("a row of the COPY ends before its key")

// rowFormat is one of COPY's formats.
type rowFormat interface {
	name() string
	// frame returns what goes before and after the rows.
	frame() (header, trailer []byte)
	// row returns the row in one message of COPY TO, or nil if there is none.
	row(message []byte) []byte
	shard(hasher *shardkey.Hasher, row []byte, keyColumn int) (int, error)
}

// unreadableWhenEmpty holds the types whose empty value PostgreSQL sends in a binary form that it cannot read back.
var unreadableWhenEmpty = []string{"tsquery", "int2vector", "oidvector"}

// formatOf prefers the binary format, which is faster but names some types by an OID that differs between nodes.
func formatOf(def catalog.Table) rowFormat {
	if slices.ContainsFunc(def.StoredColumns(), func(c catalog.Column) bool {
		return !c.PortableBinary || slices.Contains(unreadableWhenEmpty, strings.TrimSuffix(c.Type, "[]"))
	}) {
		return textFormat{}
	}
	return binaryFormat{}
}

type binaryFormat struct{}

var (
	binaryHeader  = []byte("PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00")
	binaryTrailer = []byte{0xff, 0xff}
)

func (binaryFormat) name() string                    { return "binary" }
func (binaryFormat) frame() (header, trailer []byte) { return binaryHeader, binaryTrailer }

func (binaryFormat) row(message []byte) []byte {
	// A row starts with its column count, which is never as large as "PG".
	if message[0] == 'P' {
		message = bytes.TrimPrefix(message, binaryHeader)
	}
	if len(message) == 0 || message[0] == 0xff {
		return nil
	}
	return message
}

func (binaryFormat) shard(hasher *shardkey.Hasher, row []byte, keyColumn int) (int, error) {
	for rest, column := row[2:], 0; len(rest) >= 4; column++ {
		length := int(int32(binary.BigEndian.Uint32(rest)))
		rest = rest[4:]
		switch {
		case length > len(rest):
			return 0, errShortRow
		case column < keyColumn:
			rest = rest[max(length, 0):]
		case length < 0:
			return hasher.Binary(nil)
		default:
			return hasher.Binary(rest[:length])
		}
	}
	return 0, errShortRow
}

type textFormat struct{}

func (textFormat) name() string                    { return "text" }
func (textFormat) frame() (header, trailer []byte) { return nil, nil }
func (textFormat) row(message []byte) []byte       { return message }

func (textFormat) shard(hasher *shardkey.Hasher, row []byte, keyColumn int) (int, error) {
	for range keyColumn {
		var found bool
		if _, row, found = bytes.Cut(row, []byte{'\t'}); !found {
			return 0, errShortRow
		}
	}
	end := bytes.IndexAny(row, "\t\n")
	if end < 0 {
		return 0, errShortRow
	}
	if string(row[:end]) == `\N` {
		return hasher.Text(nil)
	}
	return hasher.Text(unescape(row[:end]))
}

// escapes holds all that COPY TO writes after a backslash.
var escapes = [256]byte{'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', 'v': '\v', '\\': '\\'}

func unescape(field []byte) []byte {
	if bytes.IndexByte(field, '\\') < 0 {
		return field
	}
	plain := make([]byte, 0, len(field))
	for i := 0; i < len(field); i++ {
		b := field[i]
		if b == '\\' && i+1 < len(field) {
			i++
			b = escapes[field[i]]
		}
		plain = append(plain, b)
	}
	return plain
}
