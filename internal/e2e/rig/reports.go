package rig

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/observe/status"
	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/ops/drift"
)

// Readiness returns the report on a distribution, without starting it.
func (c *Cluster) Readiness(form url.Values) readiness.Report {
	return Decode[readiness.Report](c.Post("/distributions/plan", form).Want(http.StatusOK))
}

// WantProblems compares the codes of a report's problems, in order, with those in want.
func WantProblems(t *testing.T, report readiness.Report, want string) {
	t.Helper()
	var codes, messages []string
	for _, p := range report.Problems {
		codes, messages = append(codes, p.Code), append(messages, p.Message)
	}
	if got := strings.Join(codes, " "); got != want {
		t.Fatalf("problems: %s\n    want: %s\n%s", got, want, strings.Join(messages, "\n"))
	}
}

// TableDetail returns what a table's page shows.
func (c *Cluster) TableDetail(name string) status.TableDetail {
	return Decode[status.TableDetail](c.Get("/tables/" + name).Want(http.StatusOK))
}

// Drift returns the drift report.
func (c *Cluster) Drift() drift.Report {
	return Decode[drift.Report](c.Get("/drift").Want(http.StatusOK))
}

// WantDrift fails the test unless the findings are exactly the given ones, and nothing was left out.
func WantDrift(t *testing.T, c *Cluster, want ...string) {
	t.Helper()
	var report drift.Report
	// The janitor locks a shard for a moment when it lifts its guard.
	Eventually(t, "a look at every table", func() bool {
		report = c.Drift()
		return !slices.ContainsFunc(report.Gaps, func(g drift.Gap) bool { return strings.HasSuffix(g.Reason, " is locked.") })
	})
	var got []string
	for _, f := range report.Findings {
		got = append(got, fmt.Sprintf("%s %s: %s", strings.TrimPrefix(f.Table, "public."), f.Role, f.Message))
	}
	if !slices.Equal(got, want) || len(want) == 0 && len(report.Gaps) > 0 {
		t.Fatalf("findings:\n got %q\nwant %q\nleft out: %+v", got, want, report.Gaps)
	}
}

// AwaitProblems waits until the overview has exactly some problems, each written as "code on node", in order.
func (c *Client) AwaitProblems(want ...string) {
	c.t.Helper()
	var got []string
	defer func() {
		if !slices.Equal(got, want) {
			c.t.Logf("the problems are %q", got)
		}
	}()
	Eventually(c.t, fmt.Sprintf("the problems %q", want), func() bool {
		got = nil
		for _, problem := range Decode[status.Overview](c.Get("/")).Problems {
			got = append(got, problem.Code+" on "+problem.Node)
		}
		return slices.Equal(got, want)
	})
}

// AwaitGeneration returns once a console has raised every worker's generation twice, so that a copy from before is behind.
func (c *Cluster) AwaitGeneration() {
	c.t.Helper()
	for _, worker := range c.Workers {
		worker.Until("SELECT number > $1::bigint + 2 FROM shardhelm.generation", worker.Int("SELECT number FROM shardhelm.generation"))
	}
}
