package change

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unique"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs/capacity"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// Outline holds a Plan in a few bytes for each statement, since a script may have over a million.
type Outline struct {
	verdict.Verdict
	Title      string
	skipped    []string
	checks     []capacity.Check
	files      files
	steps      []step
	statements []statementPlan
	sizes      sizes
}

// statementPlan is one statement's plan.
type statementPlan struct {
	*sharedPlan
	shardSQL unique.Handle[string]
}

// sharedPlan is the part of a statement's plan that many statements have in common.
type sharedPlan struct {
	Statement
	// heavy holds the tables that it rewrites or scans.
	heavy []int32
}

// sharedPlans holds each distinct sharedPlan of a script, keyed by its printed form.
type sharedPlans map[string]*sharedPlan

func (known sharedPlans) outline(e effect) statementPlan {
	s := sharedPlan{Statement: Statement{
		Place: e.place, Lock: e.lock.String(), Blocks: e.lock.Blocks(), Rewrites: e.rewrites, Scans: e.scans && !e.rewrites,
		Rehearsed: e.rehearsed, Note: e.note,
	}}
	for _, t := range e.tables {
		if s.Tables = append(s.Tables, t.Name.String()); e.heavy() {
			s.heavy = append(s.heavy, t.ID)
		}
	}
	var sample []string
	counted := map[int32]bool{}
	for _, t := range e.tasks {
		sample = append(sample, t.sql(0)...)
		if t.table.ID != 0 && !counted[t.table.ID] {
			counted[t.table.ID] = true
			s.Placements += len(t.nodes)
		}
	}
	var shardSQL string
	if len(sample) > 0 {
		shardSQL = shownExcerpt(strings.Join(sample, ";\n")+";", maxShownSQLBytes)
	}
	key := fmt.Sprint(s)
	if known[key] == nil {
		known[key] = &s
	}
	return statementPlan{known[key], unique.Make(shardSQL)}
}

// outline turns a draft into what the operator reads.
func (d *draft) outline(ctx context.Context, c *cluster.Cluster) Outline {
	var heavy []int32
	for _, st := range d.steps {
		heavy = appendNew(heavy, st.Heavy...)
	}
	return Outline{
		Verdict: d.Verdict, checks: d.report.Checks, files: d.files, steps: d.steps, statements: d.statements,
		sizes: measureSizes(ctx, c, d.nodes, withIDs(d.tables, heavy)),
	}
}

// statement returns the plan of a file's statement at an index.
func (o Outline) statement(file, index int) Statement {
	kept, parsed := o.statements[o.files[:file].statements()+index], o.files[file].script
	st := kept.Statement
	st.Line, st.SQL, st.ShardSQL = parsed.Line(index), shownExcerpt(parsed.SQL(index), maxShownSQLBytes), kept.shardSQL.Value()
	for _, id := range kept.heavy {
		st.Bytes += o.sizes.ofTable(id)
	}
	return st
}

// Excerpt is the beginning of a plan.
type Excerpt struct {
	Plan
	// AllSteps is the number of steps in the whole plan, and Omitted the number of its statements that are left out.
	AllSteps int    `json:"all_steps"`
	Omitted  int    `json:"omitted"`
	Files    []File `json:"files,omitempty"`
	// Skipped says why each of the other uploaded files does not run.
	Skipped []string `json:"skipped,omitempty"`
}

// File is a file that a plan runs.
type File struct {
	Name     string `json:"name"`
	Checksum string `json:"checksum"`
}

// First returns the plan up to some number of statements.
func (o Outline) First(most int) Excerpt {
	first := Excerpt{Plan: Plan{Verdict: o.Verdict, Checks: o.checks}, AllSteps: len(o.steps), Omitted: max(0, len(o.statements)-most), Skipped: o.skipped}
	first.Steps = []Step{}
	for _, f := range o.files {
		if f.Name != "" {
			first.Files = append(first.Files, File{Name: f.Name, Checksum: f.Checksum})
		}
	}
	for _, st := range o.steps {
		step := Step{Kind: st.Kind}
		if len(o.files) > 1 {
			step.File = o.files[st.File].Name
		}
		for i := st.From; i < min(st.To, most-o.files[:st.File].statements()); i++ {
			step.Statements = append(step.Statements, o.statement(st.File, i))
		}
		if len(step.Statements) > 0 {
			first.Steps = append(first.Steps, step)
		}
	}
	return first
}

// WriteJSON writes the whole Plan as encoding/json would, one statement at a time.
func (o Outline) WriteJSON(w io.Writer) error {
	frame, err := json.Marshal(Plan{Verdict: o.Verdict, Steps: []Step{}, Checks: o.checks})
	if err != nil {
		return err
	}
	// Inside a JSON string, these quotes would be escaped.
	const steps = `"steps":[`
	before, after, _ := bytes.Cut(frame, []byte(steps))
	out := bufio.NewWriter(w) // it keeps its first error for Flush
	fmt.Fprintf(out, "%s%s", before, steps)
	for n, st := range o.steps {
		fmt.Fprintf(out, `%s{"kind":%q,"statements":[`, commaUnless(n == 0), st.Kind)
		for i := st.From; i < st.To; i++ {
			statement, err := json.Marshal(o.statement(st.File, i))
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "%s%s", commaUnless(i == st.From), statement)
		}
		fmt.Fprint(out, "]}")
	}
	fmt.Fprintf(out, "%s\n", after)
	return out.Flush()
}

func commaUnless(first bool) string {
	if first {
		return ""
	}
	return ","
}
