package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/change"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

const (
	labShards = 4
	labTables = `
		CREATE TABLE t (k bigint, id bigint, v text, n int, PRIMARY KEY (k, id));
		CREATE TABLE u (LIKE t INCLUDING ALL);
		INSERT INTO t SELECT i % 20, i, i, i FROM generate_series(1, 100) i;
		INSERT INTO u SELECT k, id, 'u' || v, n + 1 FROM t WHERE id <= 60`
)

// lab is a cluster with distributed tables, and a plain twin that gets the same scripts.
type lab struct {
	*rig.Cluster
	t    *testing.T
	twin *rig.DB
}

// newLab has the colocated tables t and u, by key k.
func newLab(t *testing.T, options rig.Options) *lab {
	t.Helper()
	l := emptyLab(t, options)
	l.prepare(labTables)
	l.distribute(labShards, "t", "u")
	return l
}

func emptyLab(t *testing.T, options rig.Options) *lab {
	t.Helper()
	t.Parallel()
	c := rig.New(t, options)
	return &lab{Cluster: c, t: t, twin: c.Twin()}
}

// prepare runs SQL on the coordinator and the twin, as an application would.
func (l *lab) prepare(sql string) {
	l.t.Helper()
	l.Owner.Exec(sql)
	l.twin.Exec(sql)
}

// distribute distributes tables by k in one job, and drops the old ones.
func (l *lab) distribute(shards int, tables ...string) {
	l.t.Helper()
	l.Succeed("/distributions", url.Values{
		"table": tables, "key": slices.Repeat([]string{"k"}, len(tables)), "shards": {fmt.Sprint(shards)},
		"verify": {"off"}, "open_links": {"off"}, "accept": {verdict.AcceptAll},
	})
	for _, table := range tables {
		l.Post("/tables/"+url.PathEscape(table)+"/drop-old", url.Values{"accept": {verdict.AcceptAll}})
	}
	l.Coordinator.Until("SELECT NOT EXISTS (SELECT FROM shardhelm.jobs WHERE ended_at IS NULL)")
}

func changeForm(sql string, more ...string) url.Values {
	form := url.Values{"sql": {sql}, "accept": {verdict.AcceptAll}}
	for pair := range slices.Chunk(more, 2) {
		form.Set(pair[0], pair[1])
	}
	return form
}

func (l *lab) start(sql string, more ...string) int64 {
	l.t.Helper()
	return l.Post("/changes", changeForm(sql, more...)).Started()
}

func (l *lab) plan(sql string) change.Plan {
	l.t.Helper()
	return rig.Decode[change.Plan](l.Post("/changes/plan", changeForm(sql)).Want(http.StatusOK))
}

// onTwin runs a script on a connection of its own. Parts between blank lines are sent one by one.
func (l *lab) onTwin(sql string) error {
	session := l.twin.Session()
	defer session.Close()
	for part := range strings.SplitSeq(sql, "\n\n") {
		if err := session.Try(part); err != nil {
			return err
		}
	}
	return nil
}

// alike runs scripts on the cluster and the twin, and compares the two after each.
func (l *lab) alike(scripts ...string) (job jobs.Job) {
	l.t.Helper()
	for _, sql := range scripts {
		if err := l.onTwin(sql); err != nil {
			l.t.Fatalf("the twin refuses %s\n%v", sql, err)
		}
		if job = l.try(sql); job.State != jobs.Succeeded {
			l.t.Fatalf("%s\n%s", sql, job.Error)
		}
		l.compare(sql)
	}
	return job
}

// try returns the job that a script ended as. A refusal counts as a failed job.
func (l *lab) try(sql string) jobs.Job {
	l.t.Helper()
	response := l.Post("/changes", changeForm(sql))
	if response.Status == http.StatusUnprocessableEntity {
		return jobs.Job{State: jobs.Failed, Error: rig.Decode[jobs.Job](response).Error}
	}
	return rig.Decode[jobs.Job](l.Get(fmt.Sprintf("/jobs/%d?wait=%s", response.Started(), rig.Patience)))
}

// fails wants a script's job to fail with the texts, and to leave everything as the twin has it.
func (l *lab) fails(sql string, texts ...string) jobs.Job {
	l.t.Helper()
	job := l.Await(l.start(sql), jobs.Failed)
	wantTexts(l.t, sql, job.Error, texts...)
	l.compare(sql)
	l.NoLeftovers()
	return job
}

// refuses wants a script to be refused before it becomes a job.
func (l *lab) refuses(sql, code string, texts ...string) verdict.Problem {
	l.t.Helper()
	problem := l.Post("/changes", changeForm(sql)).Refused(code)
	wantTexts(l.t, sql, problem.Message+"\n"+problem.Fix, texts...)
	return problem
}

func wantTexts(t *testing.T, about, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Errorf("%s\ngave: %s\nwant: %s", about, got, text)
		}
	}
}

// describeTables prints the tables of the schemas that match $2, as far as the part named by $1 must have them.
const describeTables = `
SELECT n.nspname, c.relname, regexp_replace(concat_ws(E'\n',
	(SELECT string_agg(concat_ws(' ', a.attname, format_type(a.atttypid, a.atttypmod), nullif(a.attcollation, 0)::regcollation,
			a.attnotnull, a.attgenerated, a.attstorage, a.attcompression, coalesce(a.attstattarget, -1), a.attoptions,
			CASE WHEN $1 <> 'shard' OR pg_get_expr(d.adbin, c.oid) NOT LIKE 'nextval%' THEN pg_get_expr(d.adbin, c.oid) END,
			CASE WHEN $1 <> 'shard' THEN a.attidentity END,
			CASE WHEN $1 = 'router' THEN col_description(c.oid, a.attnum) END), E'\n' ORDER BY a.attnum)
	 FROM pg_attribute a LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
	 WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
	(SELECT string_agg(concat_ws(' ', k.conname, pg_get_constraintdef(k.oid), CASE WHEN $1 = 'router' THEN obj_description(k.oid) END), E'\n' ORDER BY k.conname)
	 FROM pg_constraint k WHERE k.conrelid = c.oid AND k.conname <> 'shardhelm_hash'
	   AND (k.contype <> 'f' OR $3) AND ($1 <> 'router' OR k.contype <> 'x' AND (k.contype <> 'c' OR NOT k.connoinherit))),
	(SELECT string_agg(CASE WHEN $1 = 'router' THEN concat_ws(' ', regexp_replace(pg_get_indexdef(x.oid), ' WITH \(.*?\)', ''), obj_description(x.oid))
			ELSE concat_ws(' ', pg_get_indexdef(x.oid), i.indisvalid, i.indisclustered, i.indisreplident) END, E'\n' ORDER BY x.relname)
	 FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid WHERE i.indrelid = c.oid AND ($1 <> 'router' OR NOT i.indisexclusion)),
	pg_get_expr(c.relpartbound, c.oid),
	CASE WHEN $1 <> 'router' THEN concat_ws(' ', c.reloptions, c.relreplident) ELSE concat_ws(' ', obj_description(c.oid),
		(SELECT string_agg(pg_get_triggerdef(g.oid) || g.tgenabled::text, E'\n' ORDER BY g.tgname)
		 FROM pg_trigger g WHERE g.tgrelid = c.oid AND NOT g.tgisinternal AND g.tgname NOT LIKE '%shardhelm%')) END
), '(public|other|moved|shardhelm_\w+)\.|ONLY ', '', 'g')
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND n.nspname ~ $2`

const applicationSchemas = "^(public|other|moved)$"

// definitions maps "schema|table" to a description.
func definitions(db *rig.DB, part, schemas string, foreignKeys bool) map[string]string {
	found := map[string]string{}
	for _, row := range db.Rows(describeTables, part, schemas, foreignKeys) {
		fields := strings.SplitN(row, "|", 3)
		found[fields[0]+"|"+fields[1]] = fields[2]
	}
	return found
}

// compare stops the test unless every router, template and placement is as the twin's table, and has its rows.
func (l *lab) compare(after string) {
	l.t.Helper()
	if differences := l.differences(); len(differences) > 0 {
		l.t.Fatalf("after %s\n\n%s", after, strings.Join(differences[:min(3, len(differences))], "\n\n"))
	}
}

func (l *lab) differences() []string {
	l.t.Helper()
	var differences []string
	differ := func(what string, got, want map[string]string) {
		for name := range got {
			if _, wanted := want[name]; !wanted {
				differences = append(differences, what+" "+name+" should not exist")
			}
		}
		for name, text := range want {
			if got[name] != text {
				differences = append(differences, fmt.Sprintf("%s %s is\n%s\nand in the twin\n%s", what, name, got[name], text))
			}
		}
	}
	routers := definitions(l.twin, "router", applicationSchemas, false)
	differ("router", definitions(l.Coordinator.DB, "router", applicationSchemas, false), routers)

	templates, shards, copies := l.expected()
	differ("template", definitions(l.Coordinator.DB, "template", "^shardhelm_template_", true), templates)
	placed := map[string]string{}
	for _, worker := range l.Workers {
		maps.Copy(placed, definitions(worker.DB, "shard", "^shardhelm_shard_", true))
		differ("copy on "+worker.Name, definitions(worker.DB, "shard", applicationSchemas, true), copies)
		differ("rows on "+worker.Name, contents(worker.DB, copies), contents(l.twin, copies))
	}
	differ("shard", placed, shards)
	if len(differences) == 0 {
		differ("rows of", contents(l.Coordinator.DB, routers), contents(l.twin, routers))
	}
	return differences
}

// expected returns what the twin says of each template, shard and copy that the metadata knows.
func (l *lab) expected() (templates, shards, copies map[string]string) {
	templates, shards, copies = map[string]string{}, map[string]string{}, map[string]string{}
	type view struct {
		part        string
		foreignKeys bool
	}
	views := map[view]map[string]string{}
	twin := func(v view, name string) string {
		if views[v] == nil {
			views[v] = definitions(l.twin, v.part, applicationSchemas, v.foreignKeys)
		}
		return views[v][name]
	}
	for _, row := range l.Coordinator.Rows(`SELECT s.name, t.name, s.id, t.group_id, p.shard_index FROM shardhelm.tables t
		JOIN shardhelm.schemas s ON s.id = t.schema_id LEFT JOIN shardhelm.placements p USING (group_id) WHERE t.router IS NOT NULL`) {
		f := strings.Split(row, "|")
		name, sharded := f[0]+"|"+f[1], f[3] != "NULL"
		templates["shardhelm_template_"+f[2]+"|"+f[1]] = twin(view{"template", sharded}, name)
		if sharded {
			shards["shardhelm_shard_"+f[3]+"_"+f[4]+"_"+f[2]+"|"+f[1]] = twin(view{"shard", true}, name)
		} else {
			copies[name] = twin(view{"shard", false}, name)
		}
	}
	return templates, shards, copies
}

// contents returns the rows of each table, without the columns whose name starts with "any": their values are free.
func contents(db *rig.DB, tables map[string]string) map[string]string {
	var queries []string
	for name := range tables {
		queries = append(queries, fmt.Sprintf(`SELECT '%s', string_agg(r::text, ' ' ORDER BY r::text) FROM (
			SELECT (SELECT jsonb_object_agg(key, value) FROM jsonb_each(to_jsonb(x)) WHERE key NOT LIKE 'any%%') r FROM "%s" x) rows`,
			name, strings.Replace(name, "|", `"."`, 1)))
	}
	found := map[string]string{}
	if len(queries) == 0 {
		return found
	}
	for _, row := range db.Rows(strings.Join(queries, " UNION ALL ")) {
		fields := strings.SplitN(row, "|", 3)
		found[fields[0]+"|"+fields[1]] = fields[2]
	}
	return found
}

// shardOf returns the worker and the name of one shard of a table in public.
func (l *lab) shardOf(table string, index int) (*rig.Node, string) {
	l.t.Helper()
	place := strings.Split(l.Coordinator.Text(`SELECT w.name, format('shardhelm_shard_%s_%s_%s.%I', t.group_id, p.shard_index, t.schema_id, t.name)
		FROM shardhelm.tables t JOIN shardhelm.placements p USING (group_id) JOIN shardhelm.workers w ON w.id = p.worker_id
		WHERE t.name = $1 AND p.shard_index = $2`, table, index), "|")
	return l.Workers[slices.IndexFunc(l.Workers, func(w *rig.Node) bool { return w.Name == place[0] })], place[1]
}

// onWorkers adds up a count over the workers.
func (l *lab) onWorkers(sql string) (sum int) {
	l.t.Helper()
	for _, worker := range l.Workers {
		sum += worker.Int(sql)
	}
	return sum
}
