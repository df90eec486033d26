package drift

import (
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// A plan shows the statements of its first few sites, and the first of a site's statements.
const (
	shownSteps      = 8
	shownStatements = 40
)

// Report is the drift at one moment.
type Report struct {
	// Tables counts the distributed and reference tables, without their partitions.
	Tables   int       `json:"tables"`
	Findings []Finding `json:"findings"`
	Gaps     []Gap     `json:"unexamined"`
	// Plans holds one repair for each table that has findings.
	Plans []Plan `json:"plans"`
}

// Place is a table's shard, copy or router on one node.
type Place struct {
	Node string `json:"node"`
	// Role is "shard", "copy", "router", "template", "worker", or "table" for a reference table itself.
	Role string `json:"role"`
	// Shard is nil unless the role is "shard".
	Shard *int `json:"shard"`
}

// Difference is one way to differ from a template. Want and Have are the two definitions, where there are any.
type Difference struct {
	Table   string `json:"table"`
	Message string `json:"message"`
	Want    string `json:"want,omitempty"`
	Have    string `json:"have,omitempty"`
}

// Finding is one difference in one place.
type Finding struct {
	Difference
	Place
}

// Gap is something that could not be looked at. An empty Table or Node stands for all.
type Gap struct {
	Table  string `json:"table"`
	Node   string `json:"node"`
	Reason string `json:"reason"`
	// Job is the job in the way, if that is the reason.
	Job int64 `json:"job,omitempty"`
}

// Group is the places that differ in the same way.
type Group struct {
	Difference
	Places []Place
}

// Plan is what a repair of one table would do.
type Plan struct {
	verdict.Verdict
	Table  sqltext.Name `json:"table"`
	Groups []Group      `json:"-"`
	// Steps holds the first few of Places transactions.
	Steps  []Step `json:"steps"`
	Places int    `json:"places"`

	risks  []risk
	refill bool
}

// Step is the transaction that repairs one place. More counts the statements that are not shown.
type Step struct {
	Place
	Statements []string `json:"statements"`
	More       int      `json:"more,omitempty"`
}

func (s site) place() Place {
	place := Place{Node: s.node.Name, Role: s.role.String()}
	if s.role == asShard {
		place.Shard = new(s.index)
	}
	return place
}

func report(subjects []*subject, found result) Report {
	r := Report{Tables: len(subjects), Findings: []Finding{}, Gaps: append([]Gap{}, found.gaps...), Plans: []Plan{}}
	patches := map[*subject][]patch{}
	for _, p := range found.patches {
		patches[p.subject] = append(patches[p.subject], p)
	}
	for _, sub := range subjects {
		if len(patches[sub]) > 0 {
			r.add(sub, patches[sub])
		}
	}
	return r
}

func (r *Report) add(sub *subject, patches []patch) {
	plan := Plan{Verdict: verdict.New(), Table: sub.root().Name, Places: len(patches)}
	position := map[Difference]int{}
	for _, p := range patches {
		p.judge(&plan.Verdict)
		risks, _ := p.weigh()
		plan.risks, plan.refill = append(plan.risks, risks...), plan.refill || p.role == asSource && p.changesColumns()
		if len(plan.Steps) < shownSteps {
			statements := p.statements(attach)
			shown := min(len(statements), shownStatements)
			plan.Steps = append(plan.Steps, Step{Place: p.place(), Statements: statements[:shown], More: len(statements) - shown})
		}
		for _, d := range p.differences {
			finding := Finding{Difference{Table: d.table.String(), Message: d.message, Want: d.want, Have: d.have}, p.place()}
			r.Findings = append(r.Findings, finding)
			i, known := position[finding.Difference]
			if !known {
				i = len(plan.Groups)
				position[finding.Difference], plan.Groups = i, append(plan.Groups, Group{Difference: finding.Difference})
			}
			plan.Groups[i].Places = append(plan.Groups[i].Places, finding.Place)
		}
	}
	r.Plans = append(r.Plans, plan)
}
