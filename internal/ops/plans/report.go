package plans

import (
	"encoding/json"
	"io"

	"github.com/shardhelm/shardhelm/internal/ops/change"
	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/ops/drift"
	"github.com/shardhelm/shardhelm/internal/ops/move"
	"github.com/shardhelm/shardhelm/internal/ops/reshard"
	"github.com/shardhelm/shardhelm/internal/ops/undistribute"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// keptStatements bounds how much of a change's report is saved. The SQL is saved whole.
const keptStatements = 200

// Report says what a request would do. Exactly one of its pointers is set. It is stored as JSON, so the names must stay.
type Report struct {
	Change         *change.Excerpt    `json:"change,omitempty"`
	Distribution   *readiness.Report  `json:"distribution,omitempty"`
	Move           *move.Plan         `json:"move,omitempty"`
	Reshard        *reshard.Plan      `json:"reshard,omitempty"`
	Undistribution *undistribute.Plan `json:"undistribution,omitempty"`
	Repair         *drift.Plan        `json:"repair,omitempty"`
	Summary        *verdict.Summary   `json:"summary,omitempty"`
	// Members are a distribution's tables.
	Members []readiness.Member `json:"members,omitempty"`

	// These are known only in a report that has just been made.
	kind, title string
	outline     *change.Outline
}

func summaryReport(kind string, summary verdict.Summary) Report {
	return Report{kind: kind, title: summary.Title, Summary: &summary}
}

// body is the report of one kind of job.
type body interface{ Outcome() verdict.Verdict }

func (r Report) body() body {
	switch {
	case r.Change != nil:
		return r.Change
	case r.Distribution != nil:
		return r.Distribution
	case r.Move != nil:
		return r.Move
	case r.Reshard != nil:
		return r.Reshard
	case r.Undistribution != nil:
		return r.Undistribution
	case r.Repair != nil:
		return r.Repair
	case r.Summary != nil:
		return r.Summary
	}
	return verdict.Verdict{Problems: []verdict.Problem{verdict.Problemf("unknown_kind", "Cannot show it: %s.", errUnknownKind)}}
}

// Verdict returns the report's problems and hazards.
func (r Report) Verdict() verdict.Verdict { return r.body().Outcome() }

// Idle reports whether the job would have nothing to do.
func (r Report) Idle() bool {
	return r.Move != nil && len(r.Move.Moves) == 0 || r.Repair != nil && r.Repair.Places == 0
}

// WriteJSON writes a report that has just been made, with all the statements of a change.
func (r Report) WriteJSON(w io.Writer) error {
	if r.outline != nil {
		return r.outline.WriteJSON(w)
	}
	return json.NewEncoder(w).Encode(r.body())
}
