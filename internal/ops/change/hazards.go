package change

import (
	"fmt"
	"maps"
	"slices"

	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// maxStrictHazards takes the place of maxFindings for the hazards of a strict request, whose plan is what the operator agrees to.
const maxStrictHazards = 1000

func (op *operation) hazard(code, format string, args ...any) verdict.Hazard {
	return verdict.Hazard{Code: code, Message: fmt.Sprintf("%sLine %d ", op.label, op.Line()) + fmt.Sprintf(format, args...)}
}

func (op *operation) warn(code, format string, args ...any) {
	op.out.hazards = append(op.out.hazards, op.hazard(code, format, args...))
}

// cost returns the hazard of rewriting or indexing a table. The job meets it again as it runs, perhaps with another lock or
// another index's name in the message, so only its line and its table identify it.
func (op *operation) cost(table sqltext.Name, code, safer, format string, args ...any) verdict.Hazard {
	h := op.hazard(code, format, args...)
	h.Safer, h.Subject = safer, fmt.Sprint(op.label, op.Line(), " ", table)
	return h
}

func (op *operation) warnOfCost(table sqltext.Name, code, safer, format string, args ...any) {
	// No application uses a table that the script has only just made.
	if t, _ := op.tables.Find(table); !op.madeByScript(t) {
		op.out.hazards = append(op.out.hazards, op.cost(table, code, safer, format, args...))
	}
}

// possibleCosts returns the hazards that a statement which could not be rehearsed may turn out to have. Unless its plan shows
// them, the job cannot be let past them.
func (op *operation) possibleCosts() (hazards []verdict.Hazard) {
	add := func(name sqltext.Name, code, does string) {
		if r := op.names[name]; r.managed() && !r.index {
			hazards = append(hazards, op.cost(r.table.Name, code, "",
				"may %s %s, and block writes meanwhile. The plan cannot tell, since it does not run the statements that this one depends on.", does, r.table.Name))
		}
	}
	switch cmd := op.Command.(type) {
	case script.AlterTable:
		if cmd.Has(script.AddColumn, script.RetypeColumn, script.AlterStorage) {
			add(cmd.Relation, HazardRewrite, "rewrite every row of")
		}
		if cmd.Has(script.AddConstraint) {
			add(cmd.Relation, HazardBlockingIndex, "build an index on")
		}
	case script.CreateIndex:
		if !cmd.Concurrent {
			add(cmd.Table, HazardBlockingIndex, "build an index on")
		}
	}
	return hazards
}

// addHazards lists hazards up to a limit for each code, and counts the others.
func (d *draft) addHazards(hazards []verdict.Hazard) {
	for _, h := range hazards {
		if d.hazardCounts[h.Code] >= d.maxHazards {
			d.hazardCounts[h.Code]++
		} else if !slices.Contains(d.Hazards, h) {
			d.hazardCounts[h.Code]++
			d.Hazards = append(d.Hazards, h)
		}
	}
}

// noteUnlistedHazards says how many hazards were over the limit.
func (d *draft) noteUnlistedHazards() {
	for _, code := range slices.Sorted(maps.Keys(d.hazardCounts)) {
		if more := d.hazardCounts[code] - d.maxHazards; more > 0 {
			d.Hazards = append(d.Hazards, verdict.Hazard{Code: code, Subject: "the rest", Message: fmt.Sprintf(
				"Further hazards of this kind, which are not listed and are accepted with these: %d. Split the script to see them all.", more)})
		}
	}
}

// addEffects records all of a statement's hazards, and the tables that it changes. Their partitions count only if it has a hazard,
// so that a new partition does not void a harmless plan.
func (d *draft) addEffects(e effect) {
	d.Effects.AddHazards(e.hazards...)
	for _, t := range e.tables {
		if !d.changed[t.ID] && (len(e.hazards) > 0 || t.ParentID == 0 || e.tables.Get(t.ParentID).ID == 0) {
			d.changed[t.ID] = true
			d.Effects.Addf("The script changes %s on the workers.", t.Name)
		}
	}
}
