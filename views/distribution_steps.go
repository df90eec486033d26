package views

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// The steps through which a readiness report leads, as indexes of stepNames.
const (
	familyStep = iota
	lossesStep
	fixStep
	distributeStep
)

var stepNames = []string{"Choose the family", "Review the losses", "Fix", "Distribute"}

const (
	// fewProblems is the most problems that a report shows with nothing folded.
	fewProblems = 5
	// fewItems is the most tables, foreign keys or losses of one kind that are shown before they are asked for.
	fewItems = 15
)

func numberedStep(step int) string { return fmt.Sprintf("%d. %s", step+1, stepNames[step]) }

// hasSteps is false of a report that has been ready from the start, with no related table.
func hasSteps(report readiness.Report) bool {
	return report.Proposal != nil || len(report.Problems)+len(report.GivenUp) > 0
}

// currentStep returns the first step that has something left to do. Once a fix has been started, the family counts as chosen.
func (p PlanView) currentStep(report readiness.Report) int {
	switch {
	case p.State == plans.Started:
		return len(stepNames)
	case p.State != plans.Blocked:
		return distributeStep
	case len(p.FixJobs) == 0 && report.Proposal != nil && report.Proposal.Adds():
		return familyStep
	case len(p.FixJobs) == 0 && countProblems(report.Problems, readiness.Loss) > 0:
		return lossesStep
	}
	return fixStep
}

func stepTone(step, current int) Tone {
	switch {
	case step < current:
		return Good
	case step == current:
		return Warn
	}
	return Neutral
}

// kindsOf returns the kinds of problem that ask for some efforts.
func kindsOf(problems []verdict.Problem, efforts ...readiness.Effort) []readiness.ProblemKind {
	return slices.DeleteFunc(readiness.ByKind(problems), func(k readiness.ProblemKind) bool { return !slices.Contains(efforts, k.Effort) })
}

func countProblems(problems []verdict.Problem, effort readiness.Effort) (n int) {
	for _, kind := range kindsOf(problems, effort) {
		n += len(kind.Problems)
	}
	return n
}

// describeAllFixes says what the script of all fixes does, and what it leaves.
func describeAllFixes(report readiness.Report) string {
	var fixed, losses int
	for _, p := range report.Problems {
		if !p.Fixable() {
			continue
		}
		if fixed++; p.Loses != "" {
			losses++
		}
	}
	text := fmt.Sprintf("It fixes %d of %s", fixed, Plural(len(report.Problems), "problem"))
	if losses > 0 {
		text += fmt.Sprintf(", %d of them with a loss", losses)
	}
	if report.Unrehearsed != "" {
		return text + ". It could not be rehearsed: " + report.Unrehearsed + "."
	}
	return text + ", and has been rehearsed as a whole on empty copies of the tables."
}

func describeFamily(p readiness.Proposal) string {
	roles := map[readiness.Role]int{}
	for _, t := range p.Tables {
		roles[t.Role]++
	}
	return fmt.Sprintf("Sharded: %d. Copied to every worker: %d. Staying on the coordinator: %d.", roles[readiness.Sharded], roles[readiness.Reference], roles[readiness.Local])
}

func describeKept(t readiness.ProposedTable) string {
	names := make([]string, len(t.Keeps))
	for i, name := range t.Keeps {
		names[i] = sqltext.Ident(name)
	}
	return fmt.Sprintf("%s is proposed as a reference table, so that it keeps %s. Shards could not enforce that.", t.Name, strings.Join(names, " and "))
}

func keysWithFate(p readiness.Proposal, fate readiness.Fate) []readiness.ProposedKey {
	return slices.DeleteFunc(slices.Clone(p.ForeignKeys), func(key readiness.ProposedKey) bool { return key.Fate != fate })
}
