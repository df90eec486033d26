// Package sql holds the code that works on SQL text and values without a connection: quoting, parsing scripts and hashing
// shard keys. This is the lowest layer: it imports no other, and has only verdict, fault and queries below it.
package sql
