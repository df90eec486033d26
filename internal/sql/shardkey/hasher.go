package shardkey

import (
	"encoding/binary"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"
	"golang.org/x/text/encoding/charmap"
)

// PostgreSQL hashes text in the server's encoding, while keys reach us in
// UTF-8. A nil entry needs no conversion.
var encodings = map[string]*charmap.Charmap{
	"UTF8":       nil,
	"SQL_ASCII":  nil,
	"LATIN1":     charmap.ISO8859_1,
	"LATIN2":     charmap.ISO8859_2,
	"LATIN5":     charmap.ISO8859_9,
	"LATIN9":     charmap.ISO8859_15,
	"ISO_8859_5": charmap.ISO8859_5,
	"KOI8R":      charmap.KOI8R,
	"WIN1250":    charmap.Windows1250,
	"WIN1251":    charmap.Windows1251,
	"WIN1252":    charmap.Windows1252,
}

// Hasher maps keys to shard indexes. It is not safe for concurrent use.
type Hasher struct {
	keyType Type
	traits  traits
	shards  uint64
	charset *charmap.Charmap
	codecs  *pgtype.Map
	scratch []byte
}

// NewHasher returns a hasher for keys of a database with the given encoding.
func NewHasher(keyType Type, shards int, serverEncoding string) (*Hasher, error) {
	charset, known := encodings[serverEncoding]
	if keyType == Text && !known {
		return nil, fmt.Errorf("text keys are not supported in a database with the encoding %s", serverEncoding)
	}
	return &Hasher{
		keyType: keyType,
		traits:  types[keyType],
		shards:  uint64(shards),
		charset: charset,
		codecs:  pgtype.NewMap(),
	}, nil
}

// Binary returns the shard of a key in PostgreSQL's binary form. Nil is NULL.
func (h *Hasher) Binary(key []byte) (int, error) {
	switch width := h.traits.width; {
	case key == nil:
		return 0, nil
	case width == 0:
		return h.text(key)
	case len(key) != width:
		return 0, fmt.Errorf("a %s key has %d bytes, not %d", h.keyType, len(key), width)
	case width == 2:
		return h.shard(hashInteger(int64(int16(binary.BigEndian.Uint16(key))))), nil
	case width == 4:
		return h.shard(hashInteger(int64(int32(binary.BigEndian.Uint32(key))))), nil
	case width == 8:
		return h.shard(hashInteger(int64(binary.BigEndian.Uint64(key)))), nil
	}
	return h.shard(hashBytes(key)), nil
}

// Text returns the shard of a key as PostgreSQL prints it with DateStyle ISO. Nil is NULL.
func (h *Hasher) Text(key []byte) (int, error) {
	if key == nil {
		return 0, nil
	}
	switch h.keyType {
	case Smallint, Integer, Bigint:
		value, err := strconv.ParseInt(string(key), 10, 64)
		return h.shard(hashInteger(value)), err
	case UUID:
		return recode[pgtype.UUID](h, key)
	case Date:
		return recode[pgtype.Date](h, key)
	case Timestamp:
		return recode[pgtype.Timestamp](h, key)
	case Timestamptz:
		return recode[pgtype.Timestamptz](h, key)
	default:
		return h.text(key)
	}
}

func recode[T pgtype.UUID | pgtype.Date | pgtype.Timestamp | pgtype.Timestamptz](h *Hasher, key []byte) (int, error) {
	var value T
	if err := h.codecs.Scan(h.traits.oid, pgtype.TextFormatCode, key, &value); err != nil {
		return 0, fmt.Errorf("read %s key: %w", h.keyType, err)
	}
	var err error
	if h.scratch, err = h.codecs.Encode(h.traits.oid, pgtype.BinaryFormatCode, value, h.scratch[:0]); err != nil {
		return 0, fmt.Errorf("read %s key: %w", h.keyType, err)
	}
	return h.Binary(h.scratch)
}

func (h *Hasher) text(key []byte) (int, error) {
	if h.charset == nil {
		return h.shard(hashBytes(key)), nil
	}
	h.scratch = h.scratch[:0]
	for _, r := range string(key) {
		b, ok := h.charset.EncodeRune(r)
		if !ok {
			return 0, fmt.Errorf("a key holds %U, which %s lacks", r, h.charset)
		}
		h.scratch = append(h.scratch, b)
	}
	return h.shard(hashBytes(h.scratch)), nil
}

func (h *Hasher) shard(hash uint64) int { return int((hash + combineOffset) % h.shards) }
