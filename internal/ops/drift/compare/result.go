package drift

import (
	"cmp"
	"slices"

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

// A stage is a statement's turn in the repair of a site.
type stage int

const (
	dropForeignKeys stage = iota
	dropParts
	dropRoutes
	alterColumns
	createRoutes
	// A copy's rows are put right once it has its columns, and before they must satisfy anything.
	refill
	addParts
	addForeignKeys
	attach
)

// fix is statements with their turn.
type fix struct {
	stage stage
	// member is the table's position in its family.
	member     int
	statements []string
}

// difference is one way in which one table at a site is not as it should be.
type difference struct {
	table   sqltext.Name
	message string
	// want and have show the two definitions, where there are any.
	want, have string
	fixes      []fix
	hazard     verdict.Hazard
	// obstacle, if set, is why no job can repair it.
	obstacle string
	// advice is a schema change that removes the obstacle, where there is one.
	advice string
	// columns says that rows cannot be compared meanwhile.
	columns bool
}

// patch is all the differences at one site.
type patch struct {
	site
	differences []difference
	// refills and hazard stand for a copy's rows while those cannot be compared.
	refills bool
	hazard  verdict.Hazard
}

func (p patch) changesColumns() bool {
	return slices.ContainsFunc(p.differences, func(d difference) bool { return d.columns })
}

// statements returns the repair up to and including a stage.
//
// A partitioned table is stripped before its partitions, which follow it. It is
// built after them, so that it adopts their indexes and keys under their own names.
func (p patch) statements(last stage) []string {
	var fixes []fix
	if p.refills {
		fixes = append(fixes, refilling)
	}
	for _, d := range p.differences {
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

// judge adds what stands against the repair to a verdict, unless that has it already.
func (p patch) judge(v *verdict.Verdict) {
	warn := func(hazard verdict.Hazard) {
		if hazard.Code != "" && !slices.Contains(v.Hazards, hazard) {
			v.Hazards = append(v.Hazards, hazard)
		}
	}
	warn(p.hazard)
	for _, d := range p.differences {
		warn(d.hazard)
		if d.obstacle == "" {
			continue
		}
		if problem := verdict.Problemf("not_repairable", "%s", d.obstacle).WithFix(d.advice); !slices.Contains(v.Problems, problem) {
			v.Problems = append(v.Problems, problem)
		}
	}
}

// risk is a hazard at one site. To accept it says nothing of another site.
type risk struct {
	Node   topology.NodeID `json:"node"`
	Shard  int             `json:"shard"`
	Hazard verdict.Hazard  `json:"hazard"`
}

// weigh returns what stands against the repair of this site alone.
func (p patch) weigh() ([]risk, []verdict.Problem) {
	judged := verdict.New()
	p.judge(&judged)
	risks := make([]risk, len(judged.Hazards))
	for i, hazard := range judged.Hazards {
		risks[i] = risk{Node: p.node.ID, Shard: p.index, Hazard: hazard}
	}
	return risks, judged.Problems
}
