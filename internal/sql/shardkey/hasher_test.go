package shardkey

import "testing"

// An end-to-end test checks the same keys against PostgreSQL.
func TestShardOfAKeyAsText(t *testing.T) {
	for _, c := range []struct {
		keyType   Type
		key       []byte
		of32, of7 int
	}{
		{"smallint", []byte("1"), 24, 5},
		{"integer", []byte("1"), 24, 5},
		{"bigint", []byte("-1"), 5, 0},
		{"bigint", []byte("5000000000"), 16, 2},
		{"text", []byte("Zürich, Schweiz"), 19, 3},
		{"uuid", []byte("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"), 16, 6},
		{"date", []byte("2000-02-01"), 9, 5},
		{"timestamp", []byte("2000-01-02 00:00:00"), 11, 5},
		{"integer", nil, 0, 0},
	} {
		for shards, want := range map[int]int{32: c.of32, 7: c.of7} {
			hasher, err := NewHasher(c.keyType, shards, "UTF8")
			if err != nil {
				t.Fatal(err)
			}
			if got, err := hasher.Text(c.key); err != nil || got != want {
				t.Errorf("%s %q of %d shards: got %d, %v; want %d", c.keyType, c.key, shards, got, err, want)
			}
		}
	}
}
