package ddl

import (
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

func TestServerStatements(t *testing.T) {
	shard := sqltext.Name{Schema: "shardhelm_shard_1_0_1", Name: "Orders"}
	for _, tt := range []struct{ got, want string }{
		{AlterSystem("wal_level", "logical"), "ALTER SYSTEM SET wal_level = logical"},
		{AllowReplication("user"), `ALTER ROLE "user" REPLICATION`},
		{GrantMembership("pg_signal_backend", "Ops"), `GRANT pg_signal_backend TO "Ops"`},
		{strings.Join(GrantDirectAccess(shard, "app"), "; "), "GRANT USAGE ON SCHEMA shardhelm_shard_1_0_1 TO app; " +
			`GRANT SELECT, INSERT, UPDATE, DELETE ON shardhelm_shard_1_0_1."Orders" TO app`},
		{strings.Join(RecreateDatabase("shop"), "; "), "DROP DATABASE IF EXISTS shop (FORCE); CREATE DATABASE shop"},
		{RenameDatabase("my shop", "shop"), `ALTER DATABASE "my shop" RENAME TO shop`},
	} {
		if tt.got != tt.want {
			t.Errorf("got %s, want %s", tt.got, tt.want)
		}
	}
}
