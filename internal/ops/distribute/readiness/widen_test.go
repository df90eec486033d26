package readiness

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
)

func TestWideningAnIndex(t *testing.T) {
	for name, c := range map[string]struct {
		change             func(*catalog.Table)
		nullable, hasNulls bool
		want               string
	}{
		"a primary key": {change: func(t *catalog.Table) { t.Constraints[0].Comment = "key" }, want: `
CREATE UNIQUE INDEX CONCURRENTLY t_pk_wide ON app.t USING btree (id, tenant);
BEGIN;
ALTER TABLE app.t DROP CONSTRAINT IF EXISTS t_pk;
ALTER TABLE app.t ADD CONSTRAINT t_pk PRIMARY KEY USING INDEX t_pk_wide;
COMMENT ON CONSTRAINT t_pk ON app.t IS 'key';
COMMIT;`},
		"a nullable key": {change: func(*catalog.Table) {}, nullable: true, want: `
CREATE UNIQUE INDEX CONCURRENTLY t_pk_wide ON app.t USING btree (id, tenant);
BEGIN;
ALTER TABLE app.t DROP CONSTRAINT IF EXISTS tenant_is_set;
ALTER TABLE app.t ADD CONSTRAINT tenant_is_set CHECK (tenant IS NOT NULL) NOT VALID;
COMMIT;
BEGIN;
ALTER TABLE app.t VALIDATE CONSTRAINT tenant_is_set;
COMMIT;
BEGIN;
ALTER TABLE app.t ALTER tenant SET NOT NULL;
ALTER TABLE app.t DROP CONSTRAINT IF EXISTS tenant_is_set;
ALTER TABLE app.t DROP CONSTRAINT IF EXISTS t_pk;
ALTER TABLE app.t ADD CONSTRAINT t_pk PRIMARY KEY USING INDEX t_pk_wide;
COMMIT;`},
		"a key that holds NULLs": {change: func(*catalog.Table) {}, nullable: true, hasNulls: true, want: `
CREATE UNIQUE INDEX CONCURRENTLY t_pk_wide ON app.t USING btree (id, tenant) NULLS NOT DISTINCT;
BEGIN;
ALTER TABLE app.t DROP CONSTRAINT IF EXISTS t_pk;
ALTER TABLE app.t ADD CONSTRAINT t_pk UNIQUE USING INDEX t_pk_wide;
ALTER TABLE app.t REPLICA IDENTITY FULL;
COMMIT;`},
		"an index that is the replica identity": {change: func(t *catalog.Table) { t.Constraints, t.ReplicaIdentity, t.ReplicaIndex = nil, "i", "t_pk" }, want: `
CREATE UNIQUE INDEX CONCURRENTLY t_pk_wide ON app.t USING btree (id, tenant);
BEGIN;
DROP INDEX IF EXISTS app.t_pk;
ALTER INDEX app.t_pk_wide RENAME TO t_pk;
ALTER TABLE app.t REPLICA IDENTITY USING INDEX t_pk;
COMMIT;`},
		"an earlier run stopped halfway": {change: func(t *catalog.Table) { t.Indexes = append(t.Indexes, catalog.Index{Name: "t_pk_wide"}) }, want: `
DROP INDEX CONCURRENTLY IF EXISTS app.t_pk_wide;
CREATE UNIQUE INDEX CONCURRENTLY t_pk_wide ON app.t USING btree (id, tenant);
BEGIN;
ALTER TABLE app.t DROP CONSTRAINT IF EXISTS t_pk;
ALTER TABLE app.t ADD CONSTRAINT t_pk PRIMARY KEY USING INDEX t_pk_wide;
COMMIT;`},
		"an exclusion constraint": {change: func(t *catalog.Table) {
			c := &t.Constraints[0]
			c.Kind, c.Definition, c.Columns, c.Operators = catalog.Exclusion, "EXCLUDE USING gist (id WITH &&)", []string{"id"}, []string{"&&"}
			t.Indexes[0].Body = "USING gist (id)"
		}, want: `
BEGIN;
CREATE EXTENSION IF NOT EXISTS btree_gist;
COMMIT;
BEGIN;
ALTER TABLE app.t DROP CONSTRAINT IF EXISTS t_pk;
ALTER TABLE app.t ADD CONSTRAINT t_pk EXCLUDE USING gist (tenant WITH =, id WITH &&);
COMMIT;`},
	} {
		def := table(1, "t")
		c.change(&def)
		w := widening{narrowIndex: byTenant(def).narrowIndexes()[0], nullable: c.nullable, hasNulls: c.hasNulls}
		wantText(t, name, w.problem().Fix, c.want)
	}
}

func TestWideningAPartitionedTable(t *testing.T) {
	parent, partition := table(1, "t"), table(2, "t1")
	parent.Kind, partition.ParentOID, partition.Indexes[0].Inherited = catalog.Partitioned, 1, true
	wantText(t, "fix", widening{narrowIndex: byTenant(parent, partition).narrowIndexes()[0]}.fix(), `
CREATE UNIQUE INDEX CONCURRENTLY t1_pk_wide ON app.t1 USING btree (id, tenant);
BEGIN;
ALTER TABLE app.t DROP CONSTRAINT IF EXISTS t_pk;
ALTER TABLE app.t1 ADD CONSTRAINT t1_pk PRIMARY KEY USING INDEX t1_pk_wide;
ALTER TABLE app.t ADD CONSTRAINT t_pk PRIMARY KEY (id, tenant);
COMMIT;`)
}

func TestWideningAForeignKey(t *testing.T) {
	parent, child := byTenant(table(1, "t")), table(2, "c")
	child.Columns[0].NotNull = false
	p := widening{narrowIndex: parent.narrowIndexes()[0], referencing: []*foreignKey{parentKey(byTenant(child), parent)}}.problem()
	wantText(t, "message", p.Message, `
Primary key t_pk of app.t does not include tenant, so no one shard can enforce it. The fix adds tenant. Generated ids stay unique. An ON CONFLICT that lists the columns must list tenant too. GROUP BY id will no longer cover the other columns, and ActiveRecord will need self.primary_key = "id". Foreign key fk of app.c is widened with it. A new check keeps tenant from being NULL in a row that refers to another.`)
	wantText(t, "fix", p.Fix, `
CREATE UNIQUE INDEX CONCURRENTLY t_pk_wide ON app.t USING btree (id, tenant);
BEGIN;
ALTER TABLE app.c DROP CONSTRAINT IF EXISTS fk_nulls;
ALTER TABLE app.c ADD CONSTRAINT fk_nulls CHECK (NOT (tenant IS NULL AND num_nulls(parent) = 0)) NOT VALID;
ALTER TABLE app.c DROP CONSTRAINT IF EXISTS fk_wide;
ALTER TABLE app.c ADD CONSTRAINT fk_wide FOREIGN KEY (parent, tenant) REFERENCES app.t (id, tenant) NOT VALID;
COMMIT;
BEGIN;
ALTER TABLE app.c VALIDATE CONSTRAINT fk_nulls;
ALTER TABLE app.c VALIDATE CONSTRAINT fk_wide;
COMMIT;
BEGIN;
ALTER TABLE app.c DROP CONSTRAINT IF EXISTS fk_wide;
ALTER TABLE app.c DROP CONSTRAINT IF EXISTS fk;
ALTER TABLE app.t DROP CONSTRAINT IF EXISTS t_pk;
ALTER TABLE app.t ADD CONSTRAINT t_pk PRIMARY KEY USING INDEX t_pk_wide;
ALTER TABLE app.c ADD CONSTRAINT fk FOREIGN KEY (parent, tenant) REFERENCES app.t (id, tenant) NOT VALID;
COMMIT;
BEGIN;
ALTER TABLE app.c VALIDATE CONSTRAINT fk;
COMMIT;`)
}
