package drift

import (
	"slices"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/ops/drift/compare"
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
	Plans []Plan    `json:"plans"`
	At    time.Time `json:"measured_at"`
}

// Place is a table's shard, copy or router on one node.
type Place struct {
	Node string `json:"node"`
	// Role is "shard", "copy", "router", "template", "worker", "link", or "table" for a reference table itself.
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
	Places []Place `json:"places"`
}

// Plan is what a repair of one table would do.
type Plan struct {
	verdict.Verdict
	Table  sqltext.Name `json:"table"`
	Groups []Group      `json:"differences"`
	// Gaps is set only in a plan that is made by itself.
	Gaps []Gap `json:"unexamined,omitempty"`
	// Steps holds the first few transactions of the repair, and Places counts them all.
	Steps  []Step `json:"steps"`
	Places int    `json:"places"`

	table  *compare.Table
	risks  []compare.Risk
	refill bool
	// onlyInRows says that nothing but the rows of reference copies differs.
	onlyInRows bool
}

// Step is the transaction that repairs one place. More counts the statements that are not shown.
type Step struct {
	Place
	Statements []string `json:"statements"`
	More       int      `json:"more,omitempty"`
}

// observations is what a check has found, and what it had to leave out.
type observations struct {
	results []compare.Result
	gaps    []Gap
}

func (r *observations) addResult(result compare.Result) {
	if len(result.Differences) > 0 {
		r.results = append(r.results, result)
	}
}

// addGap notes what could not be checked. A nil table stands for the whole node.
func (r *observations) addGap(table *compare.Table, node cluster.Node, reason string) {
	gap := Gap{Node: node.Name, Reason: reason}
	if table != nil {
		gap.Table = table.Root().Name.String()
	}
	if !slices.Contains(r.gaps, gap) {
		r.gaps = append(r.gaps, gap)
	}
}

func placeOf(s compare.Site) Place {
	place := Place{Node: s.Node.Name, Role: s.Role.String()}
	if s.Role == compare.Shard {
		place.Shard = new(s.Index)
	}
	return place
}

func newReport(tables []*compare.Table, found observations) Report {
	r := Report{Tables: len(tables), Findings: []Finding{}, Gaps: append([]Gap{}, found.gaps...), Plans: []Plan{}, At: time.Now()}
	results := map[*compare.Table][]compare.Result{}
	for _, result := range found.results {
		results[result.Table] = append(results[result.Table], result)
	}
	for _, table := range tables {
		if len(results[table]) > 0 {
			r.add(table, results[table])
		}
	}
	return r
}

func (r *Report) add(table *compare.Table, results []compare.Result) {
	plan := Plan{Verdict: verdict.New(), Table: table.Root().Name, Places: len(results), onlyInRows: true}
	position := map[Difference]int{}
	for _, result := range results {
		result.AddToVerdict(&plan.Verdict)
		result.AddEffects(&plan.Effects)
		plan.onlyInRows = plan.onlyInRows && result.OnlyInRows()
		risks, _ := result.Risks()
		plan.risks, plan.refill = append(plan.risks, risks...), plan.refill || result.Role == compare.ReferenceTable && result.ChangesColumns()
		if len(plan.Steps) < shownSteps {
			statements := result.Statements(compare.AllStages)
			shown := min(len(statements), shownStatements)
			plan.Steps = append(plan.Steps, Step{Place: placeOf(result.Site), Statements: statements[:shown], More: len(statements) - shown})
		}
		for _, d := range result.Differences {
			finding := Finding{Difference{Table: d.Table.String(), Message: d.Message, Want: d.Want, Have: d.Have}, placeOf(result.Site)}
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
