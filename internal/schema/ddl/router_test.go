package ddl

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
)

func TestRouterStatements(t *testing.T) {
	orders, events, wide := sampleOrders(), sampleEvents().Sharded(), sampleMember(9, "wide").Table
	wide.Shards = 289
	moved := orders.Table
	moved.SchemaID = 2
	statementCases{
		"bare": {Family{orders}.CreateBareRouters(StageOf(5)), `
CREATE SCHEMA IF NOT EXISTS shardhelm_stage_5_1
CREATE TABLE shardhelm_stage_5_1.orders (tenant integer NOT NULL, id bigint GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME shardhelm_stage_5_1.orders_id_seq START 1 INCREMENT 1 MINVALUE 1 MAXVALUE 99 CACHE 1 NO CYCLE) NOT NULL, n integer DEFAULT (nextval('app.n'::regclass)), "Note" text COLLATE "C" DEFAULT (''::text), twice integer GENERATED ALWAYS AS (n * 2) STORED) PARTITION BY HASH (tenant)
ALTER TABLE ONLY shardhelm_stage_5_1.orders ALTER "Note" SET STORAGE EXTERNAL, ALTER "Note" SET COMPRESSION lz4, ALTER "Note" SET STATISTICS 50`},
		"partitioned": {events.CreateBareRouters(StageOf(5)), `
CREATE SCHEMA IF NOT EXISTS shardhelm_stage_5_1
CREATE TABLE shardhelm_stage_5_1.events (tenant integer NOT NULL) PARTITION BY LIST (tenant)
CREATE SCHEMA IF NOT EXISTS shardhelm_stage_5_1
CREATE TABLE shardhelm_stage_5_1.events_1 (tenant integer NOT NULL) PARTITION BY HASH (tenant)
ALTER TABLE shardhelm_stage_5_1.events ATTACH PARTITION shardhelm_stage_5_1.events_1 FOR VALUES IN (1)`},
		"routes": {CreateRoutes(orders.Name, orders.Table, []topology.NodeID{4, 6}), `
CREATE SCHEMA IF NOT EXISTS shardhelm_route_3_0_1
CREATE FOREIGN TABLE shardhelm_route_3_0_1.orders PARTITION OF app.orders FOR VALUES WITH (MODULUS 2, REMAINDER 0) SERVER shardhelm_worker_4 OPTIONS (schema_name 'shardhelm_shard_3_0_1')
CREATE SCHEMA IF NOT EXISTS shardhelm_route_3_1_1
CREATE FOREIGN TABLE shardhelm_route_3_1_1.orders PARTITION OF app.orders FOR VALUES WITH (MODULUS 2, REMAINDER 1) SERVER shardhelm_worker_6 OPTIONS (schema_name 'shardhelm_shard_3_1_1')`},
		"only leaves have routes": {events.CreateRoutesAt(OwnName, 1, 4), `
CREATE SCHEMA IF NOT EXISTS shardhelm_route_3_1_1
CREATE FOREIGN TABLE shardhelm_route_3_1_1.events_1 PARTITION OF app.events_1 FOR VALUES WITH (MODULUS 2, REMAINDER 1) SERVER shardhelm_worker_4 OPTIONS (schema_name 'shardhelm_shard_3_1_1')`},
		"a second level": {[]string{CreateBranches(wide.Name, wide)[17], CreateRoute(wide.Name, wide, 20, 4)}, `
CREATE TABLE shardhelm_route.t9_16 PARTITION OF app.wide FOR VALUES WITH (MODULUS 17, REMAINDER 16) PARTITION BY HASH (tenant)
CREATE FOREIGN TABLE shardhelm_route_3_20_1.wide PARTITION OF shardhelm_route.t9_3 FOR VALUES WITH (MODULUS 289, REMAINDER 20) SERVER shardhelm_worker_4 OPTIONS (schema_name 'shardhelm_shard_3_20_1')`},
		"rename": {RenameRoutes(orders.Table, "Sales"), `
ALTER FOREIGN TABLE shardhelm_route_3_0_1.orders RENAME TO "Sales"
ALTER FOREIGN TABLE shardhelm_route_3_1_1.orders RENAME TO "Sales"`},
		"another schema": {MoveRoutes(orders.Table, moved), `
CREATE SCHEMA IF NOT EXISTS shardhelm_route_3_0_2
ALTER FOREIGN TABLE shardhelm_route_3_0_1.orders SET SCHEMA shardhelm_route_3_0_2
ALTER FOREIGN TABLE shardhelm_route_3_0_2.orders OPTIONS (SET schema_name 'shardhelm_shard_3_0_2')
CREATE SCHEMA IF NOT EXISTS shardhelm_route_3_1_2
ALTER FOREIGN TABLE shardhelm_route_3_1_1.orders SET SCHEMA shardhelm_route_3_1_2
ALTER FOREIGN TABLE shardhelm_route_3_1_2.orders OPTIONS (SET schema_name 'shardhelm_shard_3_1_2')
SELECT shardhelm.drop_schema_if_empty('shardhelm_route_3_0_1')
SELECT shardhelm.drop_schema_if_empty('shardhelm_route_3_1_1')`},
		"drop": {DropRoutes(orders.Table), `
DROP FOREIGN TABLE IF EXISTS shardhelm_route_3_0_1.orders, shardhelm_route_3_1_1.orders`},
	}.check(t)
}

func TestBranches(t *testing.T) {
	for shards, want := range map[int]int{1: 0, 256: 0, 257: 0, 258: 6, 1024: 32, 10_000: 100} {
		if got := Branches(shards); got != want {
			t.Errorf("%d shards: %d branches, want %d", shards, got, want)
		}
	}
}
