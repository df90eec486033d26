package remote

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/sql/script"
)

const declare = "DECLARE c1 CURSOR FOR\nSELECT \" FROM x\", ctid FROM "

func TestWrites(t *testing.T) {
	for sql, want := range map[string]bool{
		declare + "s.t WHERE ((v = ' FOR UPDATE'))":       false,
		declare + `s."t FOR UPDATE"`:                      false,
		"FETCH 1000 FROM c1":                              false,
		declare + "s.t FOR SHARE":                         true,
		declare + "(a r1 JOIN b r12) FOR UPDATE OF r12":   true,
		"TRUNCATE s.t CONTINUE IDENTITY RESTRICT":         true,
		"INSERT INTO shardhelm.copy_changes(rel) VALUES ": true,
	} {
		if writes(sql) != want {
			t.Errorf("writes(%q) is not %t", sql, want)
		}
	}
}

func TestRestoreLocks(t *testing.T) {
	s := Statement{LockOn: func(table string) script.LockStrength {
		return map[string]script.LockStrength{`a "b`: script.ForNoKeyUpdate, "shared": script.ForKeyShare}[table]
	}}
	for from, want := range map[string]string{
		`shardhelm_shard_1_2_3."a ""b" FOR UPDATE`:                            `shardhelm_shard_1_2_3."a ""b" FOR NO KEY UPDATE`,
		`shardhelm_shard_1_2_3."a ""b" FOR SHARE`:                             "",
		"shardhelm_shard_1_2_3.shared WHERE ((v = ' FOR SHARE')) FOR SHARE":   "shardhelm_shard_1_2_3.shared WHERE ((v = ' FOR SHARE')) FOR KEY SHARE",
		"shardhelm_shard_1_2_3.other FOR UPDATE":                              "",
		`(shardhelm_shard_1_2_3."a ""b" r1 INNER JOIN x r2) FOR UPDATE OF r1`: "",
	} {
		if want == "" {
			want = from
		}
		if got := restoreLocks(declare+from, s); got != declare+want {
			t.Errorf("%s became %s", from, got)
		}
	}
}

func TestRestoreUpsert(t *testing.T) {
	upserts := []Upsert{{Shards: []ShardName{{Group: 1, Schema: 3, Name: "t(."}}, Alias: "A", Clause: "CLAUSE"}}
	const columns = `("ON CONFLICT DO NOTHING") VALUES ($1), ($2) `
	const insert = `INSERT INTO shardhelm_shard_1_2_3."t(."`
	if got, is := restoreUpsert(insert+columns+"ON CONFLICT DO NOTHING RETURNING k", upserts); !is || got != insert+` AS "A" `+columns+"CLAUSE RETURNING k" {
		t.Errorf("the upsert became %s", got)
	}
	for _, other := range []string{
		insert + columns,
		`INSERT INTO shardhelm_shard_1_2_4."t(."` + columns + "ON CONFLICT DO NOTHING",
		`INSERT INTO shardhelm_shard_1_2_3.t` + columns + "ON CONFLICT DO NOTHING",
		`UPDATE shardhelm_shard_1_2_3."t(." SET v = ('ON CONFLICT DO NOTHING')`,
	} {
		if got, is := restoreUpsert(other, upserts); is || got != other {
			t.Errorf("%s became %s", other, got)
		}
	}
}
