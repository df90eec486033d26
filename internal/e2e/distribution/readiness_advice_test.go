package distribution

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

func TestReadinessWarnsOfWhatChanges(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1, CoordinatorSettings: localpg.Settings{"shared_preload_libraries": "pg_stat_statements"}})
	c.Coordinator.Exec("CREATE EXTENSION pg_stat_statements")
	c.Owner.Exec(`
		CREATE TABLE lookup (id int PRIMARY KEY);
		CREATE TABLE counters (k int PRIMARY KEY, n int, note text);
		CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE DEBUG ''%'', TG_TABLE_SCHEMA; RETURN NULL; END';
		CREATE TRIGGER tell AFTER DELETE ON counters FOR EACH ROW EXECUTE FUNCTION tell();
		CREATE FUNCTION claim() RETURNS int LANGUAGE plpgsql AS
			'DECLARE id int; BEGIN SELECT k INTO id FROM counters LIMIT 1 FOR UPDATE SKIP LOCKED; RETURN id; END'`)
	for range 3 {
		c.App.Exec("INSERT INTO counters (k, n) VALUES (1, 1) ON CONFLICT (k) DO UPDATE SET n = counters.n + excluded.n")
		c.App.Exec("UPDATE counters SET n = n")
	}
	c.App.Exec("UPDATE counters SET k = 2")
	form := rig.MembersForm("counters/k", "lookup")

	report := c.Readiness(form)
	want := "statements concurrency atomicity backups reference_writes whole_row_logging open_links trigger_location function_statements"
	if got := strings.Join(verdict.Codes(report.Hazards), " "); got != want {
		t.Errorf("hazards: %s\n   want: %s", got, want)
	}
	if !strings.Contains(report.Usage.Gap, "GRANT pg_read_all_stats TO console") {
		t.Errorf("nothing says that the application's statements are hidden: %+v", report.Usage)
	}
	c.Coordinator.Exec("GRANT pg_read_all_stats TO console")
	affected := c.Readiness(form).Usage.Affected
	if len(affected) != 2 || affected[0].Code != "upsert" || affected[0].Calls != 3 || affected[1].Code != "key_update" {
		t.Fatalf("affected statements: %+v", affected)
	}

	form["accept"] = strings.Fields(want)[1:]
	c.Post("/distributions", form).Want(http.StatusConflict, `"statements"`)
	form["accept"] = strings.Fields(want)
	c.Succeed("/distributions", form)
	upsert := strings.NewReplacer("$1", "2", "$2", "10").Replace(affected[0].Rewrite)
	c.App.Exec(upsert + strings.NewReplacer("$1", "7").Replace(affected[1].Rewrite) + upsert)
	c.App.Want("2|10\n7|13", "SELECT k, n FROM counters ORDER BY k")
}

func TestAdviceRanksKeysAndForeseesSkew(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(`
		CREATE TABLE accounts (tenant_id int);
		CREATE TABLE visits (id serial, at date NOT NULL, kind text NOT NULL, tenant_id int NOT NULL, cost numeric, PRIMARY KEY (tenant_id, id));
		INSERT INTO visits (at, kind, tenant_id)
		SELECT date '2020-01-01' + n % 900, 'k' || n % 2, CASE WHEN n % 3 = 0 THEN 1 ELSE n % 1000 END FROM generate_series(1, 60000) n;
		ANALYZE visits`)
	form := rig.MembersForm("visits/tenant_id")
	report := c.Readiness(form)
	var ranked []string
	for _, key := range report.Keys {
		ranked = append(ranked, key.Column)
	}
	if want := []string{"tenant_id", "id", "at", "kind"}; !slices.Equal(ranked, want) {
		t.Errorf("keys: %+v, want %v", report.Keys, want)
	}
	if report.Skew.Sampled > 40000 || report.Skew.Ratio < 1.8 {
		t.Errorf("skew: %+v, want a bounded sample in which one shard has about twice its share", report.Skew)
	}

	c.Succeed("/distributions", form)
	for shard, expected := range report.Skew.Rows {
		actual := c.Workers[shard%2].Int(fmt.Sprintf("SELECT count(*) FROM shardhelm_shard_1_%d_1.visits", shard))
		if off := int(expected) - actual; max(off, -off) > actual/20 {
			t.Errorf("shard %d holds %d rows, and %d were expected", shard, actual, expected)
		}
	}
}

func TestAdviceProposesTheWholeSet(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(singleTenantSchema)
	// Whichever table one starts from, the set is the same.
	for _, start := range []string{"likes/tenant_id", "tenants/id", "users/tenant_id"} {
		proposal := c.Readiness(rig.MembersForm(start)).Proposal
		var got []string
		for _, table := range proposal.Tables {
			got = append(got, strings.TrimSpace(fmt.Sprintln(table.Name.Name, table.Role, table.Key)))
		}
		for _, key := range proposal.ForeignKeys {
			got = append(got, fmt.Sprint(proposal.Tables[key.From].Name.Name, ">", proposal.Tables[key.To].Name.Name, " ", key.Fate))
		}
		slices.Sort(got)
		want := []string{
			"audit local", "audit>users drop", "countries reference", "likes sharded tenant_id", "likes>posts widen",
			"posts sharded tenant_id", "posts>users widen", "tenants sharded id", "users sharded tenant_id",
			"users>countries keep", "users>tenants keep", "users>users widen",
		}
		if !slices.Equal(got, want) {
			t.Errorf("from %s:\n got %q\nwant %q", start, got, want)
		}
	}
}

func TestReadinessPageLeadsToADistribution(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(singleTenantSchema)
	b := rig.NewBrowser(t)
	b.DisableScripts()
	b.Open(c.URL + "/sign-in")
	b.Fill("key", rig.Token)
	b.Press("Sign in")

	b.Open(c.URL + "/distributions/new?table=users")
	b.Until(`document.getElementById("key").value == "tenant_id"`)
	b.Look("distribute-new")
	b.Fill("key", "<b>no</b>")
	b.Fill("shards", "4")
	b.Press("Check readiness")
	b.See(`has no column "<b>no</b>"`)
	b.Look("distribute-mistyped")
	report := b.Eval("location.href")
	b.Press("Edit")
	b.Until(`document.getElementById("key").value == "<b>no</b>"`)
	b.Open(report)
	b.Press("Try this key")
	b.See("Not ready", "public.audit to public.users must be dropped")
	b.Look("distribute-problems")

	b.Press("Take these tables along")
	b.See("Open all fixes as one schema change")
	c.Change(b.Eval(`[...document.querySelectorAll("button")].find((b) => b.textContent.includes("Open all fixes")).form.elements.sql.value`))
	b.Press("Plan again")
	b.See("Ready, once", "4 shards")
	b.Look("distribute-ready")
	b.Press("Run")
	b.See("Nothing was started")
	b.Eval(`document.querySelectorAll("[name=accept]").forEach((box) => box.click())`)
	b.Press("Run")
	c.Coordinator.Until("SELECT count(*) = 5 FROM shardhelm.tables WHERE router IS NOT NULL AND parent_id IS NULL")
	c.App.Want("32", "SELECT count(*) FROM posts")
}
