package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// The hazards of a repair.
const (
	dropsColumn    = "drops_column"
	convertsColumn = "converts_column"
	lostRows       = "lost_rows"
	replacesRows   = "replaces_rows"
)

// A Stage says when a statement runs in the repair of a site.
type Stage int

const (
	dropForeignKeys Stage = iota
	dropParts
	dropRoutes
	alterColumns
	createRoutes
	// A copy's rows are corrected once it has its columns, and before constraints are added.
	refill
	addParts
	addForeignKeys
	attach

	// ColumnStages ends once a site has its columns, and nothing that it should not have.
	ColumnStages = createRoutes
	// AllStages is the whole repair.
	AllStages = attach
)

// fix is some statements and the stage in which they run.
type fix struct {
	stage Stage
	// member is the table's position in its family.
	member     int
	statements []string
}

// Difference is one way in which one table at a site is not as it should be.
type Difference struct {
	Table   sqltext.Name
	Message string
	// Want and Have show the two definitions, where there are any.
	Want, Have string
	fixes      []fix
	hazard     verdict.Hazard
	// obstacle, if set, is why no job can repair it.
	obstacle string
	// advice is a schema change that removes the obstacle, where there is one.
	advice string
	// columns says that the columns differ, so that rows cannot be compared until it is repaired.
	columns bool
}

// Result is all the differences at one site.
type Result struct {
	Site
	Differences []Difference
	// refills says that a copy's rows could not be compared and may have to be replaced, and hazard warns of that.
	refills bool
	hazard  verdict.Hazard
}

// ChangesColumns reports whether the repair adds, drops or retypes a column.
func (p Result) ChangesColumns() bool {
	return slices.ContainsFunc(p.Differences, func(d Difference) bool { return d.columns })
}

// OnlyInRows reports whether it is a reference table's copy that has the right definition.
func (p Result) OnlyInRows() bool {
	return !slices.ContainsFunc(p.Differences, func(d Difference) bool { return d.hazard.Code != replacesRows })
}

// Statements returns the repair up to and including a stage. Drops run on a partitioned table before its partitions, to which they cascade.
// Additions run on it last, so that it adopts its partitions' indexes and keys under their own names.
func (p Result) Statements(last Stage) []string {
	var fixes []fix
	if p.refills {
		fixes = append(fixes, refillPlaceholder)
	}
	for _, d := range p.Differences {
		fixes = append(fixes, d.fixes...)
	}
	slices.SortStableFunc(fixes, func(a, b fix) int {
		order := a.member - b.member
		if a.stage > refill {
			order = -order
		}
		return cmp.Or(cmp.Compare(a.stage, b.stage), order)
	})
	var statements []string
	for _, f := range fixes {
		if f.stage <= last {
			statements = append(statements, f.statements...)
		}
	}
	return statements
}

// AddToVerdict adds the repair's hazards and problems to a verdict, except those that it has already.
func (p Result) AddToVerdict(v *verdict.Verdict) {
	warn := func(hazard verdict.Hazard) {
		if hazard.Code != "" && !slices.Contains(v.Hazards, hazard) {
			v.Hazards = append(v.Hazards, hazard)
		}
	}
	warn(p.hazard)
	for _, d := range p.Differences {
		warn(d.hazard)
		if d.obstacle == "" {
			continue
		}
		if problem := verdict.Problemf("not_repairable", "%s", d.obstacle).WithFix(d.advice); !slices.Contains(v.Problems, problem) {
			v.Problems = append(v.Problems, problem)
		}
	}
}

// Where names the site for an operator.
func (p Result) Where() string {
	if p.Role == Shard {
		return fmt.Sprintf("%s, shard %d", p.Node, p.Index)
	}
	return fmt.Sprintf("%s, %s", p.Node, p.Role)
}

// AddEffects adds each difference, which the repair would remove.
func (p Result) AddEffects(effects *verdict.Effects) {
	for _, d := range p.Differences {
		if d.hazard.Code == replacesRows {
			// The message counts the rows, and the application goes on writing.
			effects.Addf("%s of %s: %s", p.Where(), d.Table, d.hazard.Message)
		} else {
			effects.Addf("%s of %s: %s", p.Where(), d.Table, strings.TrimSpace(d.Message+" "+d.Have))
		}
	}
}

// Risk is a hazard at one site. Accepting it does not accept the same hazard at another site.
type Risk struct {
	Node   topology.NodeID `json:"node"`
	Shard  int             `json:"shard"`
	Hazard verdict.Hazard  `json:"hazard"`
}

// Risks returns the hazards and the problems of repairing this site alone.
func (p Result) Risks() ([]Risk, []verdict.Problem) {
	v := verdict.New()
	p.AddToVerdict(&v)
	risks := make([]Risk, len(v.Hazards))
	for i, hazard := range v.Hazards {
		risks[i] = Risk{Node: p.Node.ID, Shard: p.Index, Hazard: hazard}
	}
	return risks, v.Problems
}
