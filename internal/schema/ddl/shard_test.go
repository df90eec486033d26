package ddl

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
)

func TestShardStatements(t *testing.T) {
	orders, events := sampleOrders(), sampleEvents()
	serial, note := orders.Def.Columns[2], orders.Def.Columns[3]
	statementCases{
		"no sequences": {Family{orders}.CreateShards(1, "link", "m"), `
CREATE SCHEMA IF NOT EXISTS shardhelm_shard_3_1_1
GRANT USAGE ON SCHEMA shardhelm_shard_3_1_1 TO link
CREATE TABLE shardhelm_shard_3_1_1.orders (tenant integer NOT NULL, id bigint NOT NULL, n integer, "Note" text COLLATE "C" DEFAULT (''::text), twice integer GENERATED ALWAYS AS (n * 2) STORED) USING heap WITH (fillfactor = '90')
ALTER TABLE ONLY shardhelm_shard_3_1_1.orders ALTER "Note" SET STORAGE EXTERNAL, ALTER "Note" SET COMPRESSION lz4, ALTER "Note" SET STATISTICS 50
GRANT SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON shardhelm_shard_3_1_1.orders TO link
SELECT shardhelm.guard('shardhelm_shard_3_1_1.orders'::pg_catalog.regclass, 'm')
ALTER TABLE shardhelm_shard_3_1_1.orders ADD CONSTRAINT shardhelm_hash CHECK (CASE WHEN tenant IS NULL THEN 0 ELSE ((pg_catalog.hashint4extended(tenant, 8816678312871386365) & 1) + 1) & 1 END = 1)`},
		"constraints and indexes": {Family{orders}.CompleteShards(1), `
ALTER TABLE shardhelm_shard_3_1_1.orders ADD CONSTRAINT positive CHECK (n > 0), ADD CONSTRAINT own CHECK (n < 9) NO INHERIT
ALTER TABLE shardhelm_shard_3_1_1.orders ADD CONSTRAINT pk PRIMARY KEY (tenant, id) WITH (fillfactor = '80') DEFERRABLE
ALTER TABLE shardhelm_shard_3_1_1.orders ADD CONSTRAINT apart EXCLUDE USING btree (tenant WITH =)
CREATE INDEX by_n ON shardhelm_shard_3_1_1.orders USING btree (abs(n))
ALTER INDEX shardhelm_shard_3_1_1.by_n ALTER 1 SET STATISTICS 20
CREATE UNIQUE INDEX one_n ON shardhelm_shard_3_1_1.orders USING btree (tenant, n)`},
		"a reference table's copy": {events.References().CreateShards(0, "link", "m"), `
CREATE TABLE app.kinds (tenant integer NOT NULL) USING heap
GRANT SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON app.kinds TO link
CREATE TRIGGER shardhelm_copy BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON app.kinds EXECUTE FUNCTION shardhelm.protect_copy()
SELECT shardhelm.guard('app.kinds'::pg_catalog.regclass, 'm')`},
		"copy triggers": {append(CreateCopyTriggers(inApp("kinds"), []topology.NodeID{4, 6}), DropCopyTriggers(inApp("kinds"))...), `
CREATE OR REPLACE TRIGGER "0_shardhelm_copies" AFTER INSERT OR UPDATE OR DELETE ON app.kinds FOR EACH ROW EXECUTE FUNCTION shardhelm.repeat_on_copies(4, 6)
CREATE OR REPLACE TRIGGER "0_shardhelm_copies_truncate" AFTER TRUNCATE ON app.kinds EXECUTE FUNCTION shardhelm.repeat_on_copies(4, 6)
ALTER TABLE app.kinds ENABLE ALWAYS TRIGGER "0_shardhelm_copies", ENABLE ALWAYS TRIGGER "0_shardhelm_copies_truncate"
DROP TRIGGER IF EXISTS "0_shardhelm_copies" ON app.kinds
DROP TRIGGER IF EXISTS "0_shardhelm_copies_truncate" ON app.kinds`},
		"columns": {[]string{AddColumn(serial, "7"), ShardDefault(serial), ShardDefault(note), ShardDefault(orders.Def.Columns[0])}, `
ADD COLUMN n integer DEFAULT (7)
ALTER n DROP DEFAULT
ALTER "Note" SET DEFAULT (''::text)
ALTER tenant DROP DEFAULT`},
		"retire": {events.Sharded().RetireShards(1), `
ALTER TABLE shardhelm_shard_3_1_1.events DROP CONSTRAINT IF EXISTS kind
CREATE TRIGGER shardhelm_read_only BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON shardhelm_shard_3_1_1.events EXECUTE FUNCTION shardhelm.refuse_write('Shardhelm has moved its rows to another node')
ALTER TABLE shardhelm_shard_3_1_1.events ENABLE ALWAYS TRIGGER shardhelm_read_only
ALTER TABLE shardhelm_shard_3_1_1.events RENAME TO events_shardhelm_old_1
CREATE TRIGGER shardhelm_read_only BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON shardhelm_shard_3_1_1.events_1 EXECUTE FUNCTION shardhelm.refuse_write('Shardhelm has moved its rows to another node')
ALTER TABLE shardhelm_shard_3_1_1.events_1 ENABLE ALWAYS TRIGGER shardhelm_read_only
ALTER TABLE shardhelm_shard_3_1_1.events_1 RENAME TO events_1_shardhelm_old_2`},
		"drop the retired": {events.DropRetiredShards(1), `
DROP TABLE IF EXISTS app.kinds_shardhelm_old_3 CASCADE
DROP TABLE IF EXISTS shardhelm_shard_3_1_1.events_1_shardhelm_old_2 CASCADE
SELECT shardhelm.drop_schema_if_empty('shardhelm_shard_3_1_1')
DROP TABLE IF EXISTS shardhelm_shard_3_1_1.events_shardhelm_old_1 CASCADE
SELECT shardhelm.drop_schema_if_empty('shardhelm_shard_3_1_1')`},
		"drop": {append(DropShard(orders.Table, 1), DropShard(events[2].Table, 0)...), `
DROP TABLE IF EXISTS shardhelm_shard_3_1_1.orders CASCADE
SELECT shardhelm.drop_schema_if_empty('shardhelm_shard_3_1_1')
DROP TABLE IF EXISTS app.kinds CASCADE`},
	}.check(t)
}
