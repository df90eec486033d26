package views

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/ops/change"
	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// PlanView is a saved plan, and why the last attempt to run or approve it was refused.
type PlanView struct {
	plans.Plan
	// Editable says that the plan's kind has a form.
	Editable bool
	Typed    Form
}

// EditForm returns the form that a plan was made from. The sources are those of a change.
func EditForm(plan plans.Plan, sources []change.Source) Form {
	values := derivedValues(plan)
	switch {
	case plan.Kind != change.Kind:
	case len(sources) == 1 && sources[0].Name == "":
		values.Set("sql", string(sources[0].Content))
	default:
		// A kept file has the name that it was given.
		values[KeptField], values["name"] = KeepFiles(sources), nil
	}
	problems := slices.DeleteFunc(slices.Clone(plan.Report.Verdict().Problems), func(p verdict.Problem) bool { return p.Field == "" })
	return Form{Values: values, Problems: problems}
}

// derivedValues returns a plan's fields for a new plan that takes its place.
func derivedValues(plan plans.Plan) url.Values {
	values := url.Values{"edits": {strconv.FormatInt(plan.ID, 10)}}
	maps.Copy(values, plan.Fields)
	if plan.Fixes != 0 {
		values.Set("fixes_plan", strconv.FormatInt(plan.Fixes, 10))
	}
	return values
}

// fixValues returns the form of the schema change that fixes a problem of a plan, or of no plan if that is 0.
func fixValues(sql string, plan int64) url.Values {
	return url.Values{"sql": {sql}, "fixes_plan": {strconv.FormatInt(plan, 10)}}
}

func (p PlanView) path(action string) string { return PlanPath(p.ID) + "/" + action }

func (p PlanView) byline() string {
	return fmt.Sprintf("Plan %d, made by %s at %s", p.ID, p.CreatedBy, timestamp(p.PlannedAt))
}

func (p PlanView) hazards() []verdict.Hazard { return p.Report.Verdict().Hazards }

func (p PlanView) stale() bool { return len(p.Typed.Differences) > 0 }

func (p PlanView) mayRun(ctx context.Context) bool {
	return isOperator(ctx) && p.State == plans.Ready && !p.Report.Idle() && !p.stale()
}

func (p PlanView) mayApprove(ctx context.Context) bool {
	return isOperator(ctx) && p.State == plans.NeedsApproval && auth.UserOf(ctx).Name != p.CreatedBy
}

// problems returns the plan's problems. One with the same fix as an earlier one refers to that instead of repeating it.
func (p PlanView) problems() []verdict.Problem {
	problems := slices.Clone(p.Report.Verdict().Problems)
	for i, problem := range problems {
		if !problem.ByAdmin && problem.Fix != "" && slices.ContainsFunc(problems[:i], func(earlier verdict.Problem) bool { return earlier.Fix == problem.Fix }) {
			problems[i].Fix, problems[i].Message = "", problem.Message+" It is shown above."
		}
	}
	return problems
}

// fact is one field of a request, as its plan shows it.
type fact struct {
	label, value string
	// count is the number of values that it lists.
	count int
}

// requestFields lists, in order, the fields that a plan shows.
var requestFields = []struct{ name, label string }{
	{"table", "Table"}, {"reference", "Reference tables"}, {"shards", "Shards"}, {"colocate_with", "Colocate with"},
	{"shard", "Shard"}, {"node", "To worker"}, {"drain", "Worker to drain"},
	{"name", "Name"}, {"url", "URL"}, {"link_address", "Link address"}, {"routing", "Routing"},
	{"record", "Record as applied"}, {"cutover", "Cut over"}, {"verify", "Verify"}, {"open_links", "Open links early"},
	{"rate_limit", "Rows per second"}, {"max_wal_mb", "Most WAL retained, in MB"},
	{"lock_timeout", "Lock timeout"}, {"retry_for", "Retry for"}, {"lanes", "Lanes"},
}

// facts returns the fields that were filled in.
func (p PlanView) facts() (facts []fact) {
	for _, field := range requestFields {
		var values []string
		for i, value := range p.Fields[field.name] {
			if keys := p.Fields["key"]; field.name == "table" && i < len(keys) && keys[i] != "" {
				value += " by " + keys[i]
			}
			if strings.TrimSpace(value) != "" {
				values = append(values, value)
			}
		}
		// Typed SQL is never recorded, whatever the form said.
		if len(values) > 0 && (field.name != "record" || p.Report.Change != nil && len(p.Report.Change.Files) > 0) {
			facts = append(facts, fact{field.label, strings.Join(values, ", "), len(values)})
		}
	}
	return facts
}

var planStates = map[plans.State]struct {
	tone  Tone
	label string
}{
	plans.Blocked: {Bad, "has problems"}, plans.NeedsApproval: {Warn, "needs approval"}, plans.Ready: {Good, "ready"}, plans.Started: {Neutral, "started"},
}

func codeList(hazards []verdict.Hazard) string { return strings.Join(verdict.Codes(hazards), ", ") }

func (p PlanView) requestTitle() string {
	if report := p.Report.Distribution; report != nil && hasSteps(*report) {
		return numberedStep(distributeStep)
	}
	return "Request"
}
