package ddl

import (
	"testing"
)

func TestFamilyForeignKeyStatements(t *testing.T) {
	events := sampleEvents()
	validate, adopt := events.CompleteForeignKeys(events.Tables(), ShardAt(1))
	colocated := sampleEvents()
	colocated[2].GroupID = 3
	statementCases{
		"to a reference table": {events.AddForeignKeys(events.Tables(), ShardAt(1)), `
ALTER TABLE shardhelm_shard_3_1_1.events_1 ADD CONSTRAINT kind FOREIGN KEY (tenant) REFERENCES app.kinds(tenant) NOT VALID`},
		"to the shard with the same index": {colocated.AddForeignKeys(colocated.Tables(), ShardAt(1)), `
ALTER TABLE shardhelm_shard_3_1_1.events_1 ADD CONSTRAINT kind FOREIGN KEY (tenant) REFERENCES shardhelm_shard_3_1_1.kinds(tenant) NOT VALID`},
		"validate on leaves": {validate, `
SELECT shardhelm.complete_foreign_key('shardhelm_shard_3_1_1.events_1'::pg_catalog.regclass, 'kind', 'ADD CONSTRAINT kind FOREIGN KEY (tenant) REFERENCES app.kinds(tenant)')`},
		"adopt on partitioned tables": {adopt, `
SELECT shardhelm.complete_foreign_key('shardhelm_shard_3_1_1.events'::pg_catalog.regclass, 'kind', 'ADD CONSTRAINT kind FOREIGN KEY (tenant) REFERENCES app.kinds(tenant)')`},
		"inherited keys are not dropped": {DropForeignKeys(events[1].Name, events[1].Def), ""},
	}.check(t)
}
