package views

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/observe/status"
	"github.com/shardhelm/shardhelm/internal/ops/drift/repair"
	"github.com/shardhelm/shardhelm/internal/ops/move"
	"github.com/shardhelm/shardhelm/internal/ops/plans"
)

// JobView is a job, and what can be asked of it now.
type JobView struct {
	jobs.Job
	Actions []jobs.Action
	Builds  []status.IndexBuild
	// Excerpt is the beginning of its SQL, and Plan the saved plan that started it, if any.
	jobs.Excerpt
	Plan plans.Entry
	// Page is the page of its placements to list.
	Page int
}

var jobTones = map[jobs.State]Tone{
	jobs.Queued: Neutral, jobs.Running: Busy, jobs.Paused: Warn, jobs.Waiting: Warn,
	jobs.Succeeded: Good, jobs.Failed: Bad, jobs.Canceled: Neutral,
}

var actionButtons = map[jobs.Action]struct{ label, class string }{
	jobs.CutOver: {"Cut over now", "primary"},
	jobs.Resume:  {"Resume", "primary"},
	jobs.Pause:   {"Pause", ""},
	jobs.Cancel:  {"Cancel", "danger"},
	jobs.Abandon: {"End without the workers that are down", "danger"},
}

// controls returns the buttons as a separate fragment, so that no progress update replaces one during a click.
func (j JobView) controls() Fragment { return Fragment{"job-controls", jobControls(j)} }

func (j JobView) status() []Fragment {
	return []Fragment{
		{"job-status", jobStatus(j.Job)}, {"job-waits", jobWaits(j.Job)}, {"job-builds", indexBuilds(j)}, {"job-stream", jobStream(j.Job)},
		{"job-flow", jobFlow(j.Job)}, {"job-limits", jobLimits(j.Job)},
	}
}

func (j JobView) placements(withStates bool) []Fragment {
	tables := j.Progress.Tables
	charted := tables
	// A move copies only some shards, so their rows say nothing of skew.
	if j.Kind == move.Kind || j.Kind == move.RebalanceKind {
		charted = nil
	}
	return []Fragment{
		{"job-legend", legend(tables, j.State.Ended())}, {"job-maps", jobMaps(tables, withStates)}, {"job-rows", rowsPerShard(charted)},
		{fmt.Sprintf("job-list-%d", j.Page), placementList(j.Job, j.Page)},
	}
}

func (j JobView) stepsAndTimeline() []Fragment {
	return []Fragment{{"job-steps", jobSteps(j.Progress.Steps)}, {"job-timeline", timeline(j.events())}}
}

// SQLGrows reports whether the job adds to its SQL as it runs.
func (j JobView) SQLGrows() bool { return j.Kind == repair.Kind }

func (j JobView) sql() Fragment { return Fragment{"job-sql", jobSQL(j)} }

// events returns the job's own timeline together with what people asked of it.
func (j JobView) events() []jobs.Event {
	events := slices.Clone(j.Progress.Timeline)
	for _, request := range j.Requests {
		events = append(events, jobs.Event{At: request.At, Message: requested(request)})
	}
	slices.SortStableFunc(events, func(a, b jobs.Event) int { return a.At.Compare(b.At) })
	return events
}

var requestPhrases = map[jobs.Action]string{
	jobs.CutOver: "to cut over", jobs.Resume: "to resume", jobs.Pause: "to pause", jobs.Cancel: "to cancel",
	jobs.Abandon: "to end without the workers that are down",
}

func requested(request jobs.Request) string {
	return request.By + " asked " + requestPhrases[request.Action]
}

// LiveJob returns what changes on a job's page. The placement maps are rendered without states, so their HTML changes only when
// a table is added. The states are sent separately, in Cells.
func LiveJob(j JobView) Live {
	live := Live{Fragments: slices.Concat([]Fragment{j.controls()}, j.status(), j.placements(false), j.stepsAndTimeline()), Cells: map[string]string{}}
	if j.SQLGrows() {
		live.Fragments = append(live.Fragments, j.sql())
	}
	for i, table := range j.Progress.Tables {
		live.Cells[mapID(i)] = table.States.String()
	}
	return live
}

func (j JobView) byline() string {
	return fmt.Sprintf("Job %d, started by %s at %s", j.ID, j.CreatedBy, timestamp(j.CreatedAt))
}

func stateLabel(job jobs.Job) string {
	if job.Stopping {
		return "cleaning up"
	}
	return string(job.State)
}

// phaseTone says how far a job has come with one of its phases.
func phaseTone(job jobs.Job, phase int) Tone {
	current := slices.IndexFunc(job.Progress.Phases, func(p jobs.PhaseProgress) bool { return p.Name == job.Phase })
	switch {
	case job.State == jobs.Succeeded || phase < current:
		return Good
	case phase > current:
		return Neutral
	case job.Stopping || job.State == jobs.Canceled:
		return Bad
	}
	return jobTones[job.State]
}

// pointOfNoReturn returns the first phase that cannot be canceled, or -1.
func pointOfNoReturn(job jobs.Job) int {
	return slices.IndexFunc(job.Progress.Phases, func(p jobs.PhaseProgress) bool { return p.Final })
}

// timeTaken returns how long a job has run. While it runs, that is rounded to seconds, so that the page does not change with
// every frame.
func timeTaken(job jobs.Job) string {
	switch {
	case job.StartedAt == nil:
		return valueOrDash(false, "")
	case job.EndedAt != nil:
		return Duration(job.TimeTaken(*job.EndedAt))
	}
	return Duration(max(time.Second, job.TimeTaken(time.Now()).Round(time.Second)))
}

// summaryLine returns the one line that a list shows about a job.
func summaryLine(job jobs.Job) string { return cmp.Or(job.Error, job.Progress.Activity) }

func blockerOf(wait jobs.Wait) *status.Session {
	return &status.Session{Process: status.Process{Node: wait.Node, PID: wait.PID}, State: wait.State, Began: wait.Began}
}

// distinctBlockers returns one wait for each blocker, in an order that does not change from one attempt to the next.
func distinctBlockers(waits []jobs.Wait) []jobs.Wait {
	byProcess := func(a, b jobs.Wait) int { return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.PID, b.PID)) }
	return slices.CompactFunc(slices.SortedStableFunc(slices.Values(waits), byProcess), func(a, b jobs.Wait) bool { return byProcess(a, b) == 0 })
}

func wantedLock(wait jobs.Wait) string {
	if wait.Relation == "" {
		return "the end of its transaction"
	}
	return wait.Mode + " on " + wait.Relation
}
