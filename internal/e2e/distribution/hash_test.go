package distribution

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
)

const keysPerCase = 300

// keySource gives the edge cases of a type, and then random keys, as text.
type keySource struct {
	keyType shardkey.Type
	// send is the function that gives the binary form.
	send   string
	edges  []string
	random func(*rand.Rand) string
}

func integers(bits int) func(*rand.Rand) string {
	return func(r *rand.Rand) string { return fmt.Sprint(int64(r.Uint64()) >> (64 - bits) >> r.IntN(bits)) }
}

func texts(alphabet string) func(*rand.Rand) string {
	letters := []rune(alphabet)
	return func(r *rand.Rand) string {
		var text strings.Builder
		for range r.IntN(40) {
			text.WriteRune(letters[r.IntN(len(letters))])
		}
		return text.String()
	}
}

func uuids(r *rand.Rand) string { return fmt.Sprintf("%016x%016x", r.Uint64(), r.Uint64()) }

func moments(r *rand.Rand) string {
	return fmt.Sprintf("%04d-%02d-%02d %02d:%02d:%09.6f+%02d",
		1+r.IntN(4000), 1+r.IntN(12), 1+r.IntN(28), r.IntN(24), r.IntN(60), 59*r.Float64(), r.IntN(12))
}

var edgeMoments = []string{"infinity", "-infinity", "2000-01-01", "1999-12-31 23:59:59.999999", "0001-02-29 BC", "4713-01-01 BC", "294276-12-31"}

var keySources = []keySource{
	{shardkey.Smallint, "int2send", []string{"-32768", "32767", "0", "-1"}, integers(16)},
	{shardkey.Integer, "int4send", []string{"-2147483648", "2147483647"}, integers(32)},
	{shardkey.Bigint, "int8send", []string{"-9223372036854775808", "9223372036854775807", "4294967296", "-4294967296"}, integers(64)},
	{shardkey.Text, "textsend", []string{"", " ", strings.Repeat("long", 3000)}, texts("ab Z09'\\\né日🙂")},
	{shardkey.UUID, "uuid_send", []string{strings.Repeat("0", 32), strings.Repeat("f", 32)}, uuids},
	{shardkey.Date, "date_send", append([]string{"5874897-12-31"}, edgeMoments...), moments},
	{shardkey.Timestamp, "timestamp_send", edgeMoments, moments},
	{shardkey.Timestamptz, "timestamptz_send", edgeMoments, moments},
}

// Go's hash of both wire forms, and the SQL of the shards' check, must all agree with the server's own routing.
func TestHashAgreesWithTheServer(t *testing.T) {
	t.Parallel()
	database := rig.NewDatabase(t)
	for _, source := range keySources {
		compareHashes(t, database.DB, "UTF8", source)
	}

	database.Exec("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
	latin := rig.Open(t, database.Server.AdminURL("latin")+"&client_encoding=UTF8")
	compareHashes(t, latin, "LATIN1", keySource{shardkey.Text, "textsend", nil, texts("abéßÿ")})
}

func compareHashes(t *testing.T, db *rig.DB, encoding string, source keySource) {
	t.Helper()
	db.Exec(fmt.Sprintf("CREATE TABLE by_%s (k %[1]s) PARTITION BY HASH (k)", source.keyType))
	conn, random := db.Conn(), rand.New(rand.NewPCG(1, 2))
	for _, shards := range []int{1, 2, 3, 32, 1000, 4096, 2 + random.IntN(10000)} {
		keys := []*string{nil}
		for _, edge := range source.edges {
			keys = append(keys, &edge)
		}
		for range keysPerCase {
			keys = append(keys, new(source.random(random)))
		}
		hasher, err := shardkey.NewHasher(source.keyType, shards, encoding)
		if err != nil {
			t.Fatal(err)
		}

		var text, binary []byte
		var shard int
		var routed bool
		rows, _ := conn.Query(t.Context(), fmt.Sprintf(`
			SELECT textsend(k::text), %s(k), shard, satisfies_hash_partition('by_%s'::regclass, %d, shard, k)
			FROM unnest($1::text[]::%[2]s[]) AS k, LATERAL (SELECT (%[4]s)::int AS shard) AS s`,
			source.send, source.keyType, shards, source.keyType.Expression("k", shards)), keys)
		tag, err := pgx.ForEachRow(rows, []any{&text, &binary, &shard, &routed}, func() error {
			ofText, textErr := hasher.Text(text)
			ofBinary, binaryErr := hasher.Binary(binary)
			if err := errors.Join(textErr, binaryErr); err != nil {
				return err
			}
			if !routed || ofText != shard || ofBinary != shard {
				return fmt.Errorf("key %.60q: SQL says %d (the server agrees: %t), text %d, binary %d", text, shard, routed, ofText, ofBinary)
			}
			return nil
		})
		if err != nil || tag.RowsAffected() != int64(len(keys)) {
			t.Errorf("%s in %s, %d shards: %d of %d keys compared: %v", source.keyType, encoding, shards, tag.RowsAffected(), len(keys), err)
		}
	}
}
