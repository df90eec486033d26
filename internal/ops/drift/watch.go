package drift

import (
	"context"
	"log/slog"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster/audit"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	// Everything is compared at one interval, and reference tables at a shorter one. Where a check is slow, it rests for restFactor
	// times as long as it took.
	fullInterval   = 30 * time.Second
	copiesInterval = 15 * time.Second
	restFactor     = 10
	// mendPause is how long a table is left alone after its copies were to be mended, so that a repair which fails is not queued without end.
	mendPause = time.Minute
	// freshWait is how long Recent waits for a new report.
	freshWait = time.Second
)

// Last returns the latest report on the whole cluster, or nil.
func (s *Service) Last() *Report { return s.last.Load() }

// Recent has Watch measure now. It returns that report if it comes soon, and otherwise the one before.
func (s *Service) Recent(ctx context.Context) (Report, error) {
	if s.Last() == nil {
		return s.Measure(ctx)
	}
	measured := make(chan struct{})
	select {
	case s.wanted <- measured:
		select {
		case <-measured:
		case <-time.After(freshWait):
		}
	default: // it has been asked already
	}
	return *s.Last(), nil
}

// watcher is what Watch remembers.
type watcher struct {
	*Service
	log                *slog.Logger
	fullDue, copiesDue time.Time
	// jobs is what the jobs were when everything was last compared.
	jobs queries.CountJobsRow
	// apart holds the reference tables whose copies differed at the last check, and mended when each last got a repair.
	apart  map[sqltext.Name]bool
	mended map[sqltext.Name]time.Time
}

// Watch measures drift in the background, and queues a repair for each reference table whose copies have come apart, until ctx ends.
func (s *Service) Watch(ctx context.Context, log *slog.Logger) {
	w := watcher{Service: s, log: log, fullDue: time.Now().Add(fullInterval), copiesDue: time.Now().Add(copiesInterval), mended: map[sqltext.Name]time.Time{}}
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case measured := <-s.wanted:
			w.checkAll(ctx)
			close(measured)
		case now := <-tick:
			if now.After(w.copiesDue) {
				w.checkCopies(ctx)
			}
			if now.After(w.fullDue) || w.mayBeRepaired(ctx) {
				w.checkAll(ctx)
			}
		}
	}
}

func nextAfter(began time.Time, interval time.Duration) time.Time {
	return time.Now().Add(max(interval, restFactor*time.Since(began)))
}

func (w *watcher) checkAll(ctx context.Context) {
	began := time.Now()
	w.jobs, _ = w.cluster.Queries.CountJobs(ctx) // Measure fails too
	_, err := w.Measure(ctx)
	w.logFailure(ctx, err)
	w.fullDue = nextAfter(began, fullInterval)
}

// mayBeRepaired reports whether there was drift, and a job has ended since.
func (w *watcher) mayBeRepaired(ctx context.Context) bool {
	if last := w.Last(); last == nil || len(last.Findings) == 0 {
		return false
	}
	now, err := w.cluster.Queries.CountJobs(ctx)
	return err == nil && now.Newest-now.Unfinished != w.jobs.Newest-w.jobs.Unfinished
}

// checkCopies mends what two checks in a row have found, which leaves an operator who is at work on a copy some time.
func (w *watcher) checkCopies(ctx context.Context) {
	began := time.Now()
	report, err := w.measure(ctx, topology.Table.Reference)
	w.logFailure(ctx, err)
	w.copiesDue = nextAfter(began, copiesInterval)
	apart := map[sqltext.Name]bool{}
	for _, plan := range report.Plans {
		switch apart[plan.Table] = plan.onlyInRows; {
		case !plan.onlyInRows:
		case !w.apart[plan.Table]:
			w.fullDue = time.Time{} // so that pages and alerts show it
		case time.Since(w.mended[plan.Table]) > mendPause:
			w.logFailure(ctx, w.mend(ctx, plan.Table))
		}
	}
	w.apart = apart
}

func (w *watcher) mend(ctx context.Context, table sqltext.Name) error {
	plan, err := w.Plan(ctx, Request{Table: table})
	if err != nil || !plan.onlyInRows || len(plan.Problems) > 0 {
		return err
	}
	w.mended[table] = time.Now()
	_, err = w.submit(ctx, plan, lockwait.Default, jobs.Requester{Name: audit.Console, Accept: []string{verdict.AcceptAll}})
	return err
}

// logFailure says nothing of a node that is down, which the overview shows.
func (w *watcher) logFailure(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !pgerr.IsUnreachable(err) {
		w.log.Warn("cannot check for drift", "error", pgerr.Describe(err))
	}
}
