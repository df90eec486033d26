package status

import (
	"context"
	"slices"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/drift"
)

const (
	recentJobs     = 8
	unfinishedJobs = 100
	// failureShownFor is how long a failed job stays on the checklist.
	failureShownFor = time.Hour
	// longWait is how long a session must wait for a lock to get onto the checklist.
	longWait = 5 * time.Second
	// secondLook is how long a coordinator that has failed its last sample has to answer.
	secondLook = time.Second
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
	DriftTopic      Topic = "drift"
	GatewayTopic    Topic = "gateway"
	StatementsTopic Topic = "statements"
)

// Finding is one line of the checklist.
type Finding struct {
	Level Level `json:"level"`
	// Code says what kind of problem or warning it is, for a program.
	Code    string `json:"code,omitempty"`
	Message string `json:"message"`
	// Node is the node that it concerns, if any.
	Node string `json:"node"`
	// Job is the job that it concerns, if any.
	Job int64 `json:"job,omitempty"`
	// Topic is where to learn more, if anywhere else.
	Topic Topic `json:"topic,omitempty"`
}

// Overview is the cluster at a glance.
type Overview struct {
	// Findings has problems first.
	Findings []Finding `json:"findings"`
	// Problems holds the findings of that level.
	Problems   []Finding  `json:"problems"`
	Nodes      []Node     `json:"nodes"`
	Unfinished []jobs.Job `json:"unfinished_jobs"`
	// Recent is the newest jobs that have ended.
	Recent []jobs.Job `json:"recent_jobs"`
	Locks  Locks      `json:"-"`

	failed   []jobs.Job
	gateways topology.Gateways
	// drift is nil until it has been measured.
	drift *drift.Report
	// samplesOnly says that the coordinator is down, so that nothing but the nodes' samples is known.
	samplesOnly bool
}

// CoordinatorDown reports whether it holds nothing from the metadata.
func (o Overview) CoordinatorDown() bool { return o.samplesOnly }

// Overview reads the latest samples and jobs, and derives the checklist from them.
func (s *Reader) Overview(ctx context.Context) (Overview, error) {
	reading := ctx
	if s.samples.IsDown(topology.CoordinatorID) {
		var cancel context.CancelFunc
		reading, cancel = context.WithTimeout(ctx, secondLook)
		defer cancel()
	}
	o, err := s.readOverview(reading)
	if pgerr.IsUnreachable(err) && ctx.Err() == nil {
		o, err = s.withoutCoordinator(err), nil
	}
	o.Findings = o.checklist()
	o.Problems = slices.DeleteFunc(append([]Finding{}, o.Findings...), func(f Finding) bool { return f.Level != Problem })
	return o, err
}

func (s *Reader) withoutCoordinator(cause error) Overview {
	o := Overview{samplesOnly: true, Unfinished: []jobs.Job{}, Recent: []jobs.Job{}}
	nodes := s.cluster.LastNodes()
	for _, node := range nodes {
		o.Nodes = append(o.Nodes, s.describe(node, nodes))
	}
	if coordinator := &o.Nodes[0]; coordinator.State != Down {
		coordinator.State, coordinator.Error = Down, pgerr.Describe(nodes[0].Wrap(cause))
	}
	return o
}

func (s *Reader) readOverview(ctx context.Context) (o Overview, err error) {
	o.drift = s.drift.Last()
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
	return o, nil
}
