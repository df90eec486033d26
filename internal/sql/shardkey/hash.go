// Package shardkey computes the shard of a key exactly as PostgreSQL's hash
// partitioning does, in Go and as an SQL expression.
package shardkey

import (
	"encoding/binary"
	"math/bits"
)

const (
	// partitionSeed is the seed that hash partitioning gives each type's hash function.
	partitionSeed uint64 = 0x7A5B22367996DCFD
	// combineOffset is what folding one column's hash into a row hash of zero adds.
	combineOffset uint64 = 0x49a0f4dd15e5a8e3
)

// state is the three words of Bob Jenkins's lookup3 hash, which PostgreSQL uses.
type state struct{ a, b, c uint32 }

func seeded(length int) state {
	start := 0x9e3779b9 + uint32(length) + 3923095
	s := state{start + uint32(partitionSeed>>32), start + uint32(partitionSeed&0xffffffff), start}
	return s.mix()
}

func (s state) mix() state {
	a, b, c := s.a, s.b, s.c
	a, c = (a-c)^bits.RotateLeft32(c, 4), c+b
	b, a = (b-a)^bits.RotateLeft32(a, 6), a+c
	c, b = (c-b)^bits.RotateLeft32(b, 8), b+a
	a, c = (a-c)^bits.RotateLeft32(c, 16), c+b
	b, a = (b-a)^bits.RotateLeft32(a, 19), a+c
	c, b = (c-b)^bits.RotateLeft32(b, 4), b+a
	return state{a, b, c}
}

func (s state) sum() uint64 {
	a, b, c := s.a, s.b, s.c
	c = (c ^ b) - bits.RotateLeft32(b, 14)
	a = (a ^ c) - bits.RotateLeft32(c, 11)
	b = (b ^ a) - bits.RotateLeft32(a, 25)
	c = (c ^ b) - bits.RotateLeft32(b, 16)
	a = (a ^ c) - bits.RotateLeft32(c, 4)
	b = (b ^ a) - bits.RotateLeft32(a, 14)
	c = (c ^ b) - bits.RotateLeft32(b, 24)
	return uint64(b)<<32 | uint64(c)
}

var wordStart = seeded(4)

// hashInteger hashes an integer of any width. The high half is folded in so
// that equal values of different widths hash alike.
func hashInteger(value int64) uint64 {
	low, high := uint32(value), uint32(value>>32)
	if value < 0 {
		high = ^high
	}
	s := wordStart
	s.a += low ^ high
	return s.sum()
}

// hashBytes hashes as a little-endian server does.
func hashBytes(key []byte) uint64 {
	le := binary.LittleEndian
	s := seeded(len(key))
	for ; len(key) >= 12; key = key[12:] {
		s = state{s.a + le.Uint32(key), s.b + le.Uint32(key[4:]), s.c + le.Uint32(key[8:])}.mix()
	}
	var tail [12]byte
	copy(tail[:], key)
	// PostgreSQL leaves the lowest byte of the third word unused, so the tail is shifted by one byte.
	return state{s.a + le.Uint32(tail[:]), s.b + le.Uint32(tail[4:]), s.c + le.Uint32(tail[8:])<<8}.sum()
}
