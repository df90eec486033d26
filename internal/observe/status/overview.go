package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

const (
	recentJobs     = 8
	unfinishedJobs = 100
	// failureShownFor is how long a failed job stays on the checklist.
	failureShownFor = time.Hour
	// longWait is how long a session must wait for a lock to get onto the checklist.
	longWait = 5 * time.Second
)

// Level is how much a finding matters.
type Level string

// The levels.
const (
	Problem Level = "problem"
	Warning Level = "warning"
	Fine    Level = "fine"
)

var byUrgency = []Level{Problem, Warning, Fine}

// Topic is a part of the console that a finding can point to.
type Topic string

// The topics.
const (
	LocksTopic      Topic = "locks"
	RecoveryTopic   Topic = "recovery"
	GatewayTopic    Topic = "gateway"
	StatementsTopic Topic = "statements"
)

// Finding is one line of the checklist.
type Finding struct {
	Level   Level  `json:"level"`
	Message string `json:"message"`
	// Job is the job that it concerns, if any.
	Job int64 `json:"job,omitempty"`
	// Topic is where to learn more, if anywhere else.
	Topic Topic `json:"topic,omitempty"`
}

// Overview is the cluster at a glance.
type Overview struct {
	// Findings has problems first.
	Findings   []Finding  `json:"findings"`
	Nodes      []Node     `json:"nodes"`
	Unfinished []jobs.Job `json:"unfinished_jobs"`
	// Recent is the newest jobs that have ended.
	Recent []jobs.Job `json:"recent_jobs"`
	Locks  Locks      `json:"-"`

	failed   []jobs.Job
	gateways topology.Gateways
}

// Overview reads the latest samples and jobs, and derives the checklist from them.
func (s *Reader) Overview(ctx context.Context) (o Overview, err error) {
	if o.Nodes, err = s.Nodes(ctx); err != nil {
		return o, err
	}
	if o.Unfinished, err = s.runner.List(ctx, jobs.Filter{Unfinished: true, Limit: unfinishedJobs}); err != nil {
		return o, err
	}
	if o.Recent, err = s.runner.List(ctx, jobs.Filter{Limit: recentJobs}); err != nil {
		return o, err
	}
	if o.failed, err = s.runner.List(ctx, jobs.Filter{FailedWithin: failureShownFor, Limit: recentJobs}); err != nil {
		return o, err
	}
	if o.Locks, err = s.locks(ctx, o.Unfinished); err != nil {
		return o, err
	}
	if o.gateways, err = s.Gateways(ctx); err != nil {
		return o, err
	}
	o.Recent = slices.DeleteFunc(o.Recent, func(j jobs.Job) bool { return !j.State.Ended() })
	o.Findings = o.checklist()
	return o, nil
}

// check looks for one kind of problem, and has the sentence to show, if any, when it finds none.
type check struct {
	find func(Overview) []Finding
	fine string
}

var checks = []check{
	{eachNode(unreachableFindings), "Every node answers."},
	{eachNode(inDoubtFindings), "No transaction is in doubt."},
	{eachNode(capacityFindings), "No node reports a shortage or a wrong setting."},
	{lockFindings, "No session has waited long for a lock."},
	{gatewayFindings, ""},
	{directFindings, ""},
	{jobFindings, "No job needs you."},
}

func (o Overview) checklist() []Finding {
	var findings []Finding
	for _, check := range checks {
		found := check.find(o)
		if len(found) == 0 && check.fine != "" {
			found = []Finding{{Level: Fine, Message: check.fine}}
		}
		findings = append(findings, found...)
	}
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Compare(slices.Index(byUrgency, a.Level), slices.Index(byUrgency, b.Level))
	})
	return findings
}

func findingf(level Level, format string, args ...any) Finding {
	return Finding{Level: level, Message: fmt.Sprintf(format, args...)}
}

func eachNode(find func(Node) []Finding) func(Overview) []Finding {
	return func(o Overview) (findings []Finding) {
		for _, node := range o.Nodes {
			findings = append(findings, find(node)...)
		}
		return findings
	}
}

func unreachableFindings(n Node) []Finding {
	switch n.State {
	case Down:
		return []Finding{findingf(Problem, "Cannot reach %s.", n.Error)}
	case Unknown:
		return []Finding{findingf(Warning, "%s has not answered yet.", n.Name)}
	default:
		return nil
	}
}

func inDoubtFindings(n Node) []Finding {
	if n.InDoubt == 0 {
		return nil
	}
	finding := findingf(Problem, "%s has prepared transactions in doubt (%d), which hold their locks until they are settled.", n.Name, n.InDoubt)
	finding.Topic = RecoveryTopic
	return []Finding{finding}
}

func lockFindings(o Overview) []Finding {
	waitedLong := func(s *Session) bool {
		return slices.ContainsFunc(s.Waits, func(w Wait) bool { return w.Seconds >= longWait.Seconds() })
	}
	switch roots := o.Locks.Blockers; {
	case slices.ContainsFunc(roots, func(s *Session) bool { return s.Deadlock }):
		return []Finding{{Level: Problem, Message: "Sessions are in a deadlock across nodes, which no server will end.", Topic: LocksTopic}}
	case slices.ContainsFunc(roots, func(s *Session) bool { return slices.ContainsFunc(s.Blocked, waitedLong) }):
		return []Finding{{Level: Warning, Message: fmt.Sprintf("A session has waited for a lock for over %s.", longWait), Topic: LocksTopic}}
	}
	return nil
}

func capacityFindings(n Node) (findings []Finding) {
	if n.State != Up {
		return nil
	}
	if n.Prepared.Limit == 0 {
		findings = append(findings, findingf(Problem, "%s has max_prepared_transactions = 0, so no job can commit there. Raise it and restart the server.", n.Name))
	}
	if n.Coordinator && n.WALLevel != "logical" {
		findings = append(findings, findingf(Warning, "%s has wal_level = %s, and distributing a table with rows needs logical. Set it and restart the server.", n.Name, n.WALLevel))
	}
	for _, limit := range []struct {
		Usage
		what string
	}{{n.Connections, "connections"}, {n.Prepared, "prepared transactions"}, {n.Slots, "replication slots"}} {
		if limit.Tight() {
			findings = append(findings, findingf(Warning, "%s uses %d of its %d %s.", n.Name, limit.Used, limit.Limit, limit.what))
		}
	}
	return findings
}

func jobFindings(o Overview) (findings []Finding) {
	for _, job := range slices.Concat(o.Unfinished, o.failed) {
		var message string
		level := Warning
		switch {
		case job.State == jobs.Failed:
			level, message = Problem, "failed: "+job.Error
		case job.Progress.Stuck:
			level, message = Problem, "cannot finish its clean-up."
		case job.State == jobs.Waiting:
			message = "waits for you to cut over."
		case job.State == jobs.Paused:
			message = "is paused."
		case job.State == jobs.Running && len(job.Progress.Waits) > 0:
			message = "is held up by another session on " + job.Progress.Waits[0].Node + "."
		default:
			continue
		}
		findings = append(findings, Finding{Level: level, Message: fmt.Sprintf("Job %d (%s) %s", job.ID, job.Title, message), Job: job.ID})
	}
	return findings
}
