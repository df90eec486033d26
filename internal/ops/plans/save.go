package plans

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/ops/change"
	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// KeptDays is how long a plan that never ran is kept.
const KeptDays = 7

// Origin says who makes a plan, and from what.
type Origin struct {
	By string
	// Fields is the form, without SQL, files and passwords.
	Fields url.Values
	// Edits is the plan that the new one takes the place of, and Fixes the plan whose problem it removes. Each may be 0.
	Edits, Fixes int64
}

// Save plans a request, and returns the number of the saved plan. A request with problems is saved too.
func (s *Service) Save(ctx context.Context, request Request, origin Origin) (id int64, err error) {
	report, err := s.Check(ctx, request)
	if err != nil {
		return 0, err
	}
	v := report.Verdict()
	row := queries.InsertPlanParams{
		Kind: report.kind, Title: report.title, CreatedBy: origin.By, FixesPlan: origin.Fixes,
		Effects: v.Shown().Digests(), Problems: int32(len(v.Problems)), Hazards: int32(len(v.Hazards)),
	}
	if request.Change != nil {
		row.SQL, row.ScriptSize = report.outline.ShownSQL(*request.Change), int64(request.Change.Bytes())
	}
	var fieldsErr, requestErr, reportErr error
	row.Fields, fieldsErr = json.Marshal(origin.Fields)
	row.Request, requestErr = json.Marshal(request)
	row.Report, reportErr = json.Marshal(report)
	if err := errors.Join(fieldsErr, requestErr, reportErr); err != nil {
		return 0, fmt.Errorf("encode the plan: %w", err)
	}
	err = s.cluster.Transact(ctx, func(tx pgx.Tx) error {
		q := queries.New(tx)
		if id, err = q.InsertPlan(ctx, row); err != nil {
			return fmt.Errorf("save the plan: %w", err)
		}
		return q.SupersedePlan(ctx, queries.SupersedePlanParams{ID: origin.Edits, CreatedBy: origin.By})
	})
	return id, err
}

// request returns what a plan runs, and the effects that it showed.
func (s *Service) request(ctx context.Context, id int64) (request Request, shown verdict.Digests, err error) {
	row, err := s.cluster.Queries.GetPlanRequest(ctx, id)
	if err == nil {
		err = json.Unmarshal(row.Request, &request)
	}
	return request, row.Effects, readError(id, err)
}

// Sources returns a change's scripts with passwords masked, for a form to be filled with. It leaves out a file that is not text.
func (s *Service) Sources(ctx context.Context, id int64) (sources []change.Source, err error) {
	request, _, err := s.request(ctx, id)
	if err != nil || request.Change == nil {
		return nil, err
	}
	for _, source := range request.Change.Scripts {
		if masked, ok := source.Masked(); ok {
			sources = append(sources, masked)
		}
	}
	return sources, nil
}

// Again saves a new plan of an earlier one's request.
func (s *Service) Again(ctx context.Context, earlier Plan, user string) (int64, error) {
	request, _, err := s.request(ctx, earlier.ID)
	if err != nil {
		return 0, err
	}
	return s.Save(ctx, request, Origin{By: user, Fields: earlier.Fields, Edits: earlier.ID, Fixes: earlier.Fixes})
}

// Renew checks a plan that has problems again, in place, if a fix for one of them has ended since it was last checked. A
// schema change is left alone, since its fix usually takes its place.
func (s *Service) Renew(ctx context.Context, plan Plan) (Plan, error) {
	if plan.State != Blocked || plan.Kind == change.Kind {
		return plan, nil
	}
	if fixed, err := s.cluster.Queries.PlanWasFixed(ctx, plan.ID); err != nil || !fixed {
		return plan, readError(plan.ID, err)
	}
	request, _, err := s.request(ctx, plan.ID)
	if err != nil {
		return plan, err
	}
	report, err := s.Check(ctx, request)
	if err != nil {
		return plan, err
	}
	if err := s.carryLosses(ctx, plan, report.Distribution); err != nil {
		return plan, err
	}
	v := report.Verdict()
	row := queries.RenewPlanParams{ID: plan.ID, Title: report.title, Effects: v.Shown().Digests(), Problems: int32(len(v.Problems)), Hazards: int32(len(v.Hazards))}
	if row.Report, err = json.Marshal(report); err == nil {
		err = s.cluster.Queries.RenewPlan(ctx, row)
	}
	if err != nil {
		return plan, fmt.Errorf("save plan %d again: %w", plan.ID, err)
	}
	return s.Get(ctx, plan.ID)
}

// carryLosses keeps in a readiness report, which may be nil, what the fixes of the one before it have given up.
func (s *Service) carryLosses(ctx context.Context, plan Plan, report *readiness.Report) error {
	former := plan.Report.Distribution
	if report == nil || former == nil {
		return nil
	}
	scripts, err := s.cluster.Queries.ListFixScripts(ctx, plan.ID)
	report.GivenUp = former.GivenUp
	for _, p := range former.Problems {
		ran := slices.ContainsFunc(scripts, func(sql string) bool { return strings.Contains(sql, p.Fix) })
		if p.Loses != "" && ran && !slices.ContainsFunc(report.Problems, p.SameSubject) {
			report.GivenUp = append(report.GivenUp, p.WithFix(""))
		}
	}
	return readError(plan.ID, err)
}

// ClearOld deletes the plans that have not run within KeptDays.
func ClearOld(ctx context.Context, q *queries.Queries) error {
	return q.DeleteOldPlans(ctx, (KeptDays * 24 * time.Hour).Seconds())
}
