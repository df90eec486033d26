// Package lab gives a test a cluster and a plain twin of its database, runs the same scripts on both, and compares them.
package lab

import (
	"fmt"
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

// The tables that New creates, and the number of their shards.
const (
	Shards = 4
	Tables = `
		CREATE TABLE t (k bigint, id bigint, v text, n int, PRIMARY KEY (k, id));
		CREATE TABLE u (LIKE t INCLUDING ALL);
		INSERT INTO t SELECT i % 20, i, i, i FROM generate_series(1, 100) i;
		INSERT INTO u SELECT k, id, 'u' || v, n + 1 FROM t WHERE id <= 60`
)

// Lab is a cluster with distributed tables, and a plain twin that gets the same scripts.
type Lab struct {
	*rig.Cluster
	// Twin is the plain database, as the owning role.
	Twin *rig.DB

	t *testing.T
}

// New has the colocated tables t and u, by key k.
func New(t *testing.T, options rig.Options) *Lab {
	t.Helper()
	l := NewEmpty(t, options)
	l.Prepare(Tables)
	l.DistributeByK(Shards, "t", "u")
	return l
}

// NewEmpty returns a lab with no tables. Like New, it makes the test parallel.
func NewEmpty(t *testing.T, options rig.Options) *Lab {
	t.Helper()
	t.Parallel()
	c := rig.New(t, options)
	return &Lab{Cluster: c, t: t, Twin: c.Twin()}
}

// Prepare runs SQL on the coordinator and the twin, as an application would.
func (l *Lab) Prepare(sql string) {
	l.t.Helper()
	l.Owner.Exec(sql)
	l.Twin.Exec(sql)
}

// DistributeByK distributes tables by k in one job, and drops the old ones.
func (l *Lab) DistributeByK(shards int, tables ...string) {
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

// ChangeForm asks for a change with every hazard accepted. more holds further names and values in turn.
func ChangeForm(sql string, more ...string) url.Values {
	form := url.Values{"sql": {sql}, "accept": {verdict.AcceptAll}}
	for pair := range slices.Chunk(more, 2) {
		form.Set(pair[0], pair[1])
	}
	return form
}

// StartChange starts a script on the cluster alone, and returns its job.
func (l *Lab) StartChange(sql string, more ...string) int64 {
	l.t.Helper()
	return l.Post("/changes", ChangeForm(sql, more...)).Started()
}

// Plan returns the plan of a script.
func (l *Lab) Plan(sql string) change.Plan {
	l.t.Helper()
	return rig.Decode[change.Plan](l.Post("/changes/plan", ChangeForm(sql)).Want(http.StatusOK))
}

// OnTwin runs a script on a connection of its own. Parts between blank lines are sent one by one.
func (l *Lab) OnTwin(sql string) error {
	session := l.Twin.Session()
	defer session.Close()
	for part := range strings.SplitSeq(sql, "\n\n") {
		if err := session.Try(part); err != nil {
			return err
		}
	}
	return nil
}

// Alike runs scripts on the cluster and the twin, and compares the two after each.
func (l *Lab) Alike(scripts ...string) (job jobs.Job) {
	l.t.Helper()
	for _, sql := range scripts {
		if err := l.OnTwin(sql); err != nil {
			l.t.Fatalf("the twin refuses %s\n%v", sql, err)
		}
		if job = l.Try(sql); job.State != jobs.Succeeded {
			l.t.Fatalf("%s\n%s", sql, job.Error)
		}
		l.Compare(sql)
	}
	return job
}

// Try returns the job that a script ended as. A refusal counts as a failed job.
func (l *Lab) Try(sql string) jobs.Job {
	l.t.Helper()
	response := l.Post("/changes", ChangeForm(sql))
	if response.Status == http.StatusUnprocessableEntity {
		return jobs.Job{State: jobs.Failed, Error: rig.Decode[jobs.Job](response).Error}
	}
	return rig.Decode[jobs.Job](l.Get(fmt.Sprintf("/jobs/%d?wait=%s", response.Started(), rig.Patience)))
}

// Fails wants a script's job to fail with the texts, and to leave everything as the twin has it.
func (l *Lab) Fails(sql string, texts ...string) jobs.Job {
	l.t.Helper()
	job := l.Await(l.StartChange(sql), jobs.Failed)
	WantTexts(l.t, sql, job.Error, texts...)
	l.Compare(sql)
	l.NoLeftovers()
	return job
}

// Refuses wants a script to be refused before it becomes a job.
func (l *Lab) Refuses(sql, code string, texts ...string) verdict.Problem {
	l.t.Helper()
	problem := l.Post("/changes", ChangeForm(sql)).Refused(code)
	WantTexts(l.t, sql, problem.Message+"\n"+problem.Fix, texts...)
	return problem
}

// WantTexts fails the test unless got holds each of the texts.
func WantTexts(t *testing.T, about, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Errorf("%s\ngave: %s\nwant: %s", about, got, text)
		}
	}
}

// ShardOf returns the worker and the name of one shard of a table in public.
func (l *Lab) ShardOf(table string, index int) (*rig.Node, string) {
	l.t.Helper()
	place := strings.Split(l.Coordinator.Text(`SELECT w.name, format('shardhelm_shard_%s_%s_%s.%I', t.group_id, p.shard_index, t.schema_id, t.name)
		FROM shardhelm.tables t JOIN shardhelm.placements p USING (group_id) JOIN shardhelm.workers w ON w.id = p.worker_id
		WHERE t.name = $1 AND p.shard_index = $2`, table, index), "|")
	return l.Workers[slices.IndexFunc(l.Workers, func(w *rig.Node) bool { return w.Name == place[0] })], place[1]
}

// OnWorkers adds up a count over the workers.
func (l *Lab) OnWorkers(sql string) (sum int) {
	l.t.Helper()
	for _, worker := range l.Workers {
		sum += worker.Int(sql)
	}
	return sum
}

// InstallExtensions puts the extensions in a schema that the application has on its search path.
func (l *Lab) InstallExtensions(schema string) {
	const sql = `CREATE SCHEMA IF NOT EXISTS @; GRANT USAGE ON SCHEMA @ TO PUBLIC;
		CREATE EXTENSION citext SCHEMA @; CREATE EXTENSION hstore SCHEMA @; CREATE EXTENSION ltree SCHEMA @; CREATE EXTENSION pg_trgm SCHEMA @`
	l.Prepare(strings.ReplaceAll(sql, "@", schema))
	for _, node := range l.Nodes() {
		node.Exec("ALTER DATABASE app SET search_path = public, " + schema)
	}
	l.Coordinator.Exec("ALTER DATABASE twin SET search_path = public, " + schema)
	l.Owner, l.Twin = l.Owner.Session(), l.Twin.Session()
}
