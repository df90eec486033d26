package drift

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/drift"
)

// repairDrift repairs a table, and checks that exactly the given hazards had to be accepted.
func repairDrift(t *testing.T, c *rig.Cluster, table string, hazards ...string) {
	t.Helper()
	form := rig.Form("table", table)
	for _, code := range hazards {
		c.Post("/drift/repairs", form).Want(http.StatusConflict, `"`+code+`"`)
		form.Add("accept", code)
	}
	if tally := c.Succeed("/drift/repairs", form).Placements; tally.Total == 0 || tally.Done != tally.Total {
		t.Errorf("the repair's placements: %+v", tally)
	}
}

func distributeAds(c *rig.Cluster) {
	c.Owner.Exec(rig.AdsSchema + "; ALTER TABLE companies ADD n serial, ADD rank int NOT NULL DEFAULT 1 CHECK (rank > 0); CREATE INDEX by_name ON companies (name)")
	c.Succeed("/distributions", rig.MembersForm("companies/id", "ads/company_id", "clicks/company_id", "kinds"))
}

// onShard runs SQL in the schema of one shard of a table's group, as the role that owns it.
func onShard(c *rig.Cluster, table string, index int, sql string) {
	p := c.Placements(table)[index]
	schema, _, _ := strings.Cut(p.Table, ".")
	p.Exec("BEGIN; SET LOCAL role = " + rig.ConsoleRole + "; SET LOCAL search_path = " + schema + "; " + sql + "; COMMIT")
}

func TestDriftOnShardsIsFoundAndRepaired(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	distributeAds(c)
	c.Get("/drift").Want(http.StatusOK, `"findings":[]`)
	const contents = "SELECT id, name, n, rank, (SELECT count(*) FROM clicks WHERE company_id = id) FROM companies ORDER BY id"
	before := c.App.Text(contents)

	for _, step := range []struct{ table, sql, hazards, findings string }{
		{
			table: "companies",
			sql: "DROP INDEX by_name; CREATE INDEX mine ON companies (n); ALTER TABLE companies ALTER rank SET DEFAULT 2, ALTER n DROP NOT NULL, " +
				"DROP CONSTRAINT shardhelm_hash, ADD CONSTRAINT shardhelm_hash CHECK (true), DROP CONSTRAINT companies_rank_check, ADD CHECK (rank > 0) NOT VALID",
			findings: `companies shard: Column n lacks NOT NULL.
				companies shard: Column rank has another default.
				companies shard: Constraint companies_rank_check is not validated.
				companies shard: The hash check has another definition.
				companies shard: Index mine is not in the template.
				companies shard: Index by_name is missing.`,
		},
		{
			table: "companies", hazards: "drops_column converts_column",
			sql: "ALTER TABLE companies ADD extra int, ALTER name TYPE varchar(9), DROP rank",
			findings: `companies shard: Column extra is not in the template.
				companies shard: Column name has another type.
				companies shard: Column rank is missing.
				companies shard: Constraint companies_rank_check is missing.`,
		},
		{
			table: "companies", sql: "SET LOCAL role = none; UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'by_name'::regclass",
			findings: "companies shard: Index by_name is not valid.",
		},
		{
			table: "ads", sql: "ALTER TABLE ads DROP CONSTRAINT ads_company_id_fkey, ADD FOREIGN KEY (company_id) REFERENCES companies",
			findings: "ads shard: Foreign key ads_company_id_fkey has another definition.",
		},
		{
			table: "clicks_old", sql: "ALTER TABLE clicks DETACH PARTITION clicks_old; DROP INDEX clicks_n_idx",
			findings: `clicks shard: Index clicks_n_idx is missing.
				clicks_old shard: The partition is detached.
				clicks_rest shard: Index clicks_rest_n_idx is missing.
				clicks_first shard: Index clicks_first_n_idx is missing.
				clicks_other shard: Index clicks_other_n_idx is missing.`,
		},
	} {
		onShard(c, "companies", 1, step.sql)
		rig.WantDrift(t, c, strings.Split(strings.ReplaceAll(step.findings, "\t", ""), "\n")...)
		repairDrift(t, c, step.table, strings.Fields(step.hazards)...)
		rig.WantDrift(t, c)
		c.App.Want(before, contents)
	}

	onShard(c, "companies", 1, "DROP TABLE clicks_rest")
	rig.WantDrift(t, c, "clicks_rest shard: The shard is missing.", "clicks_first shard: The shard is missing.", "clicks_other shard: The shard is missing.")
	repairDrift(t, c, "clicks", "lost_rows")
	rig.WantDrift(t, c)
	c.App.Exec("INSERT INTO clicks SELECT company_id, id, '2030-01-01', 0 FROM ads")
	c.Post("/drift/repairs", rig.Form("table", "nowhere")).Refused("not_distributed")
}

func TestDriftOnRoutersIsFoundAndRepaired(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	distributeAds(c)
	worker := c.Workers[1]
	routed := c.Route(worker)
	c.Owner.Exec(`CREATE TABLE names ("The key" varchar(9) PRIMARY KEY, id int GENERATED ALWAYS AS IDENTITY, twice int GENERATED ALWAYS AS (id * 2) STORED)`)
	id := c.StartStreaming("table", "names", "key", `"The key"`, "shards", "3")
	routed.Want("1|2", "INSERT INTO names VALUES ('a') RETURNING id, twice")
	c.CutOver(id)
	rig.WantDrift(t, c)

	c.Coordinator.Exec("ALTER TABLE companies ADD extra int, ALTER rank DROP DEFAULT; DROP INDEX by_name; " +
		"DROP FOREIGN TABLE shardhelm_route_1_2_1.companies")
	rig.WantDrift(t, c, "companies router: Column extra is not in the template.", "companies router: Column rank has another default.",
		"companies router: Index by_name is missing.", "companies router: The foreign partition for shard 2 is missing.")
	repairDrift(t, c, "companies")
	rig.WantDrift(t, c)
	c.App.Want("12", "SELECT count(*) FROM companies")

	worker.Exec("ALTER TABLE ads DROP parent; ALTER FOREIGN TABLE shardhelm_route_1_0_1.clicks_old OPTIONS (SET schema_name 'shardhelm_shard_1_2_1')")
	rig.WantDrift(t, c, "ads router: The router differs from the coordinator's.", "clicks_old router: The foreign partition for shard 0 leads elsewhere.")
	repairDrift(t, c, "ads")
	repairDrift(t, c, "clicks")
	rig.WantDrift(t, c)
	routed.Want("48|12", "SELECT count(*), (SELECT count(parent) FROM ads) FROM clicks")
}

func TestNoRepairDropsRowsThatItsPlanDidNotShow(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.CreateTwinned(100, "t")
	c.Distribute("t", "k", 2)
	worker, shard := c.Workers[1], c.Placements("t")[1].Table
	c.Route(worker)
	refused := func(findings ...string) {
		t.Helper()
		rig.WantDrift(t, c, findings...)
		c.Post("/drift/repairs", rig.Form("table", "t", "accept", "all")).Refused("not_repairable")
	}
	const inTheWay = "t router: Something on the worker stands in its router's way."

	worker.Exec("ALTER TABLE t DROP CONSTRAINT t_pkey; DROP FOREIGN TABLE shardhelm_route_1_1_1.t; " +
		"ALTER TABLE t ATTACH PARTITION " + shard + " FOR VALUES WITH (MODULUS 2, REMAINDER 1)")
	refused("t shard: The shard is a partition of another table.", inTheWay)
	worker.Exec("ALTER TABLE t DETACH PARTITION " + shard + "; DROP TABLE t; CREATE TABLE t AS SELECT 1 AS mine; ALTER TABLE t OWNER TO console")
	refused(inTheWay)
	c.Await(c.Start("/changes", "sql", "ALTER TABLE t ADD c int"), jobs.Failed)
	worker.Want("1", "TABLE t")
	worker.Exec("DROP TABLE t; CREATE TABLE child () INHERITS (" + shard + ")")
	refused("t shard: Partition public.child is not in the template.", "t router: The router differs from the coordinator's.")
	worker.Exec("DROP TABLE child")
	repairDrift(t, c, "t")

	// The plan cannot see the shard that is locked, whose column was only renamed.
	onShard(c, "t", 0, "ALTER TABLE t ADD junk int")
	holder := worker.Session()
	holder.Exec("BEGIN; ALTER TABLE " + shard + " RENAME v TO junk")
	id := c.Start("/drift/repairs", "table", "t", "accept", "drops_column")
	holder.Exec("COMMIT")
	if job := c.Await(id, jobs.Failed); !strings.Contains(job.Error, "Column junk") || job.Placements.Failed != 1 {
		t.Errorf("the repair failed with %q, %+v", job.Error, job.Placements)
	}
	worker.Exec("ALTER TABLE " + shard + " RENAME junk TO v")
	c.EqualTwins("t")

	// Nor does the Recovery page take a shard that was renamed for a leftover.
	worker.Exec("ALTER TABLE " + shard + " RENAME TO renamed")
	c.AwaitSizes(c.Change("SELECT 1"))
	if page := c.Get("/recovery").Body; strings.Contains(page, "renamed") {
		t.Errorf("the leftovers: %s", page)
	}
}

func TestDriftOfCopiesSparesTheShardsRows(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(`CREATE TABLE kinds (id int PRIMARY KEY, name text NOT NULL, n int); CREATE TABLE tags (tag json);
		CREATE TABLE items (k int, kind int REFERENCES kinds ON DELETE CASCADE);
		INSERT INTO kinds VALUES (1, 'a', 0), (2, 'b', 0), (3, 'c', 0); INSERT INTO tags VALUES ('1'), ('1'), (NULL);
		INSERT INTO items SELECT n, 1 + n % 2 FROM generate_series(1, 40) n`)
	c.Succeed("/distributions", rig.MembersForm("items/k", "kinds", "tags"))
	copies := c.Workers[0].As(rig.ConsoleRole)
	mended := func(table string, hazards ...string) {
		t.Helper()
		repairDrift(t, c, table, hazards...)
		rows := "SELECT t::text FROM " + table + " t ORDER BY 1"
		copies.Want(c.Owner.Text(rows), rows)
		c.App.Want("40", "SELECT count(*) FROM items")
	}

	copies.Exec("UPDATE kinds SET name = 'x' WHERE id = 1; UPDATE kinds SET id = 9 WHERE id = 3; INSERT INTO tags VALUES ('1')")
	rig.WantDrift(t, c, "kinds copy: The copy differs from the table. Its 3 rows have another checksum.", "tags copy: The copy differs from the table. It has 4 rows, not 3.")
	mended("tags", "replaces_rows")
	onShard(c, "items", 0, "INSERT INTO items SELECT k, 9 FROM items LIMIT 1")
	if job := c.Await(c.Start("/drift/repairs", "table", "kinds"), jobs.Failed); !strings.Contains(job.Error, "refer to rows of public.kinds") {
		t.Errorf("the repair failed with %q", job.Error)
	}
	c.App.Want("9", "DELETE FROM items WHERE kind = 9 RETURNING kind")
	mended("kinds", "replaces_rows")

	copies.Exec("ALTER TABLE kinds DROP name; DROP TABLE tags")
	rig.WantDrift(t, c, "kinds copy: Column name is missing.", "kinds copy: Column n is out of order.", "tags copy: The copy is missing.")
	mended("kinds", "replaces_rows", "drops_column")
	mended("tags")
	rig.WantDrift(t, c)

	stop, stopped := make(chan struct{}), make(chan error)
	go func() {
		for {
			select {
			case <-stop:
				stopped <- nil
				return
			default:
				if err := c.App.Try("UPDATE kinds SET n = n + 1 WHERE id = 3; INSERT INTO tags VALUES ('2')"); err != nil {
					<-stop
					stopped <- err
					return
				}
			}
		}
	}()
	for range 10 {
		if findings := c.Drift().Findings; len(findings) > 0 {
			t.Errorf("concurrent writes were reported: %+v", findings)
		}
	}
	close(stop)
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}

func TestDriftSaysWhatItCouldNotLookAt(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.CreateTwinned(20, "t", "u")
	c.Distribute("t", "k", 2)
	c.Distribute("u", "k", 2)
	onShard(c, "u", 0, "ALTER TABLE u ADD CHECK (k > -1)")
	const extra = "u shard: Constraint u_k_check is not in the template."
	leftOut := func(want drift.Gap) {
		t.Helper()
		rig.Eventually(t, fmt.Sprintf("%+v to be left out", want), func() bool {
			gaps := c.Drift().Gaps
			return len(gaps) == 1 && gaps[0].Table == want.Table && gaps[0].Node == want.Node && gaps[0].Job == want.Job
		})
	}

	holder := c.Workers[0].Session()
	holder.Exec("BEGIN; LOCK " + c.Placements("t")[0].Table)
	leftOut(drift.Gap{Table: "public.t", Node: "worker-1"})
	holder.Exec("ROLLBACK; BEGIN; SELECT FROM " + c.Placements("u")[0].Table)
	id := c.Start("/drift/repairs", "table", "u", "lock_timeout", "20ms")
	c.Until(id, "a second attempt", func(job jobs.Job) bool { return job.Progress.Attempt > 1 })
	c.App.Want("20", "SELECT count(*) FROM u")
	leftOut(drift.Gap{Table: "public.u", Job: id})
	c.Ask(id, jobs.Cancel)
	c.Await(id, jobs.Canceled)
	holder.Exec("ROLLBACK")

	c.Workers[1].Server.Stop()
	leftOut(drift.Gap{Node: "worker-2"})
	rig.WantDrift(t, c, extra)
	c.Workers[1].Restart()
}

func TestDriftPageLeadsFromAFailedChangeToARepair(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	distributeAds(c)
	for index := range 3 {
		onShard(c, "ads", index, `ALTER TABLE ads ADD "<b>note" text, DROP CONSTRAINT ads_company_id_fkey`)
	}
	const change = `ALTER TABLE ads ADD "<b>note" text`
	failed := c.Await(c.Start("/changes", "sql", change), jobs.Failed)

	b := rig.NewBrowser(t)
	b.Open(c.URL + "/sign-in")
	b.Fill("key", rig.Token)
	b.Press("Sign in")
	b.Open(fmt.Sprint(c.URL, "/jobs/", failed.ID))
	b.See(pgerrcode.DuplicateColumn)
	b.Press("Look for drift")
	b.See(`Column "<b>note" is not in the template.`, "worker-1: shards 0, 2")
	b.Until(`document.querySelectorAll("tbody tr").length == 2`)
	b.Click("summary")
	b.See("DROP COLUMN")
	b.Look("drift")
	b.Press("Plan the repair of public.ads")
	b.Press("Run")
	b.See("Nothing was started")
	b.Click("[name=accept]")
	b.Press("Run")
	b.See("succeeded")
	rig.WantDrift(t, c)
	c.Change(change)
}

func TestAWaitForARowDoesNotHideItsTable(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	distributeAds(c)
	holder, waiter := c.Owner.Session(), c.Owner.Session()
	holder.Exec("BEGIN; SELECT FROM kinds FOR UPDATE")
	var waiting sync.WaitGroup
	defer waiting.Wait()
	waiting.Go(func() { waiter.Exec("SELECT FROM kinds FOR UPDATE") })
	c.Coordinator.Until("SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)")
	defer holder.Exec("COMMIT")
	rig.WantDrift(t, c)
}
