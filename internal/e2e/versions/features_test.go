//go:build versions

package versions

import (
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

func TestAPartitionWithAnIdentityIsDetached(t *testing.T) {
	c := newCluster(t, 17, 17)
	c.Owner.Exec(`CREATE TABLE t (k int, id int GENERATED ALWAYS AS IDENTITY, day int) PARTITION BY RANGE (day);
		CREATE TABLE t_1 PARTITION OF t FOR VALUES FROM (0) TO (10)`)
	c.Succeed("/distributions", distribution("t"))
	c.Change("CREATE TABLE t_2 PARTITION OF t FOR VALUES FROM (10) TO (20)")
	c.Owner.Exec("INSERT INTO t (k, day) VALUES (1, 1), (2, 12)")
	c.Change("ALTER TABLE t DETACH PARTITION t_2")
	c.Coordinator.Want("1|1|1", "TABLE t")
	c.Coordinator.Want("2|2|12", "TABLE t_2")
	wantNoDrift(c)
}

func TestNotNullConstraintsKeepTheirProperties(t *testing.T) {
	c := newCluster(t, 18, 18)
	routed := c.Route(c.Workers[1])
	c.Owner.Exec(`CREATE TABLE t (k int, v int, w int, x int CONSTRAINT x_set NOT NULL NO INHERIT, y int CONSTRAINT y_set NOT NULL, z int, s int DEFAULT 1);
		INSERT INTO t VALUES (1, NULL, 1, 1, 1, 1), (2, 2, 2, 2, 2, 2);
		ALTER TABLE t ADD CONSTRAINT v_set NOT NULL v NOT VALID, ADD CONSTRAINT w_set NOT NULL w NOT VALID, ADD CONSTRAINT z_set NOT NULL z NOT VALID,
			ADD CONSTRAINT s_set NOT NULL s NOT VALID;
		COMMENT ON CONSTRAINT v_set ON t IS 'from now on';
		COMMENT ON CONSTRAINT y_set ON t IS 'always'`)
	c.Succeed("/distributions", distribution("t"))
	c.Succeed("/moves", rig.Form("table", "t", "shard", "0", "node", "worker-2"))
	for _, db := range []*rig.DB{c.App, routed} {
		db.Want("1", "SELECT k FROM t WHERE v IS NULL")
		db.Fails(pgerrcode.NotNullViolation, "INSERT INTO t VALUES (3, NULL, 3, 3, 3, 3)")
	}
	wantNoDrift(c)
	c.Change("ALTER TABLE t RENAME CONSTRAINT w_set TO w_given; ALTER TABLE t VALIDATE CONSTRAINT w_given; COMMENT ON CONSTRAINT w_given ON t IS 'checked'; ALTER TABLE t DROP CONSTRAINT z_set")
	c.Change("ALTER TABLE t ALTER s SET NOT NULL")
	c.App.Exec("INSERT INTO t VALUES (3, 3, 3, 3, 3, NULL)")
	wantNoDrift(c)

	c.Succeed("/undistributions", rig.Form("table", "t", "accept", "all"))
	c.Owner.Want(`s_set|NOT NULL s|NULL
v_set|NOT NULL v NOT VALID|from now on
w_given|NOT NULL w|checked
x_set|NOT NULL x NO INHERIT|NULL
y_set|NOT NULL y|always`, "SELECT conname, pg_get_constraintdef(oid), obj_description(oid) FROM pg_constraint WHERE conrelid = 't'::regclass ORDER BY 1")
}

func TestAVirtualColumnWithoutAKeyIsRefusedWithAFixThatWorks(t *testing.T) {
	t.Parallel()
	options := on(t, 18, 18)
	options.Unenrolled = true
	c := rig.New(t, options)
	c.Enroll(c.Workers[0])
	c.Owner.Exec(`CREATE TABLE t (k int, twice int GENERATED ALWAYS AS (2 * k) VIRTUAL); CREATE TABLE ref (LIKE t INCLUDING ALL)`)
	c.Succeed("/distributions", rig.Form("table", "t", "key", "k", "reference", "ref", "shards", "2", "accept", "all"))
	c.Owner.Exec("INSERT INTO t VALUES (1), (2); INSERT INTO ref VALUES (3)")

	c.Change(c.Post("/nodes", rig.Form("name", "worker-2", "url", c.Workers[1].ConsoleURL())).Refused("virtual_column").Fix)
	c.Enroll(c.Workers[1])

	move := rig.Form("table", "t", "shard", "0", "node", "worker-2")
	c.Post("/undistributions", rig.Form("table", "t", "accept", "all")).Refused("virtual_column")
	c.Change(c.Post("/moves", move).Refused("virtual_column").Fix)
	c.Succeed("/moves", move)
	c.App.Want("1|2\n2|4", "TABLE t ORDER BY k")
}

func TestASlotOutlivesAShortIdleTimeout(t *testing.T) {
	t.Parallel()
	options := on(t, 18, 18)
	options.CoordinatorSettings = localpg.Settings{"idle_replication_slot_timeout": "2s"}
	c := rig.New(t, options)
	c.CreateTwinned(100, "t")
	copied := c.Trap(fault.AfterCopy)
	job := c.Start("/distributions", "table", "t", "key", "k", "shards", "2")
	copied.Wait()
	c.Coordinator.Until("SELECT clock_timestamp() > $1::timestamptz + interval '3s'", c.Coordinator.Text("SELECT now()"))
	c.Coordinator.Exec("CHECKPOINT")
	copied.Release()
	c.Await(job, jobs.Succeeded)
}

func TestAMembershipWithoutSetIsRefusedWithItsFix(t *testing.T) {
	c := newCluster(t, 16, 16)
	c.CreateTwinned(100, "t")
	const withhold = "GRANT owner TO console WITH SET FALSE"
	c.Coordinator.Exec(withhold)
	c.Coordinator.Exec(c.Post("/distributions", distribution("t")).Refused("ownership").Fix)
	c.Succeed("/distributions", distribution("t"))
	c.Coordinator.Exec(withhold)
	c.Post("/undistributions", rig.Form("table", "t", "accept", "all")).Refused("rejected")
}
