package views

import (
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// A diagram's measures, in pixels.
const (
	boxWidth, boxHeight = 184, 62
	columnGap, rowGap   = 52, 26
	// margin leaves room for the loop of a table that points at itself.
	margin = 20
	// boxLetters is how many fit on one line of a box.
	boxLetters = 24
)

var fates = map[readiness.Fate]struct {
	tone Tone
	text string
}{
	readiness.Keep:  {Good, "is kept"},
	readiness.Widen: {Warn, "must be widened with the key"},
	readiness.Drop:  {Bad, "must be dropped"},
}

// diagram shows a proposal from left to right, each table after those that it points at.
type diagram struct {
	width, height float64
	boxes         []tableBox
	lines         []keyLine
}

type tableBox struct {
	readiness.ProposedTable
	x, y float64
}

type keyLine struct {
	path, head, label string
	fate              readiness.Fate
}

func drawProposal(p readiness.Proposal) diagram {
	var d diagram
	filled := map[int]int{}
	for i, column := range diagramColumns(p) {
		box := tableBox{p.Tables[i], float64(1 + column*(boxWidth+columnGap)), float64(margin + filled[column]*(boxHeight+rowGap))}
		filled[column]++
		d.boxes = append(d.boxes, box)
		d.width, d.height = max(d.width, box.x+boxWidth+margin), max(d.height, box.y+boxHeight+1)
	}
	for _, key := range p.ForeignKeys {
		line := connect(d.boxes[key.From], d.boxes[key.To])
		line.label, line.fate = describeKey(p, key), key.Fate
		d.lines = append(d.lines, line)
	}
	return d
}

// diagramColumns returns each table's column. A cycle is cut where it closes.
func diagramColumns(p readiness.Proposal) []int {
	columns, visited := slices.Repeat([]int{-1}, len(p.Tables)), make([]bool, len(p.Tables))
	var place func(table int) int
	place = func(table int) int {
		if !visited[table] {
			visited[table] = true
			column := 0
			for _, key := range p.ForeignKeys {
				if key.From == table {
					column = max(column, place(key.To)+1)
				}
			}
			columns[table] = column
		}
		return columns[table]
	}
	for table := range columns {
		place(table)
	}
	return columns
}

func connect(from, to tableBox) keyLine {
	const bend = columnGap / 2
	x1, y1, x2, y2 := from.x, from.y+boxHeight/2, to.x+boxWidth, to.y+boxHeight/2
	switch {
	case from.Name == to.Name:
		x := to.x + boxWidth - 50
		return keyLine{path: fmt.Sprintf("M%g %g c0 -22 -30 -22 -30 -6", x+30, to.y), head: fmt.Sprintf("%g,%g %g,%g %g,%[4]g", x, to.y, x-4, to.y-8, x+4)}
	case x1-x2 > columnGap:
		// It passes between the rows of the columns that it skips.
		lane := from.y - rowGap/2
		return keyLine{
			path: fmt.Sprintf("M%g %g C%g %[2]g %[3]g %g %g %[4]g H%[6]g C%g %[4]g %[7]g %[8]g %g %[8]g", x1, y1, x1-bend, lane, x1-columnGap, x2+columnGap, x2+bend, y2, x2+6),
			head: arrowhead(x2, y2),
		}
	}
	return keyLine{path: fmt.Sprintf("M%g %g C%g %[2]g %[4]g %g %g %[5]g", x1, y1, x1-bend, x2+bend, y2, x2+6), head: arrowhead(x2, y2)}
}

// arrowhead points left.
func arrowhead(x, y float64) string {
	return fmt.Sprintf("%g,%g %g,%g %[3]g,%[5]g", x, y, x+8, y-4, y+4)
}

func describeKey(p readiness.Proposal, key readiness.ProposedKey) string {
	return fmt.Sprintf("Foreign key %s from %s to %s %s.", sqltext.Ident(key.Name), p.Tables[key.From].Name, p.Tables[key.To].Name, fates[key.Fate].text)
}

func (b tableBox) title() string {
	if b.Name.Schema == "public" {
		return shortened(b.Name.Name)
	}
	return shortened(b.Name.Schema + "." + b.Name.Name)
}

func (b tableBox) subtitle() string {
	switch b.Role {
	case readiness.Sharded:
		return shortened("sharded by " + b.Key)
	case readiness.Reference:
		return "reference table"
	default:
		return "stays on the coordinator"
	}
}

func (b tableBox) size() string {
	if b.Added {
		return Bytes(b.Bytes) + " · proposed"
	}
	return Bytes(b.Bytes)
}

func shortened(text string) string {
	if letters := []rune(text); len(letters) > boxLetters {
		return string(letters[:boxLetters-1]) + "…"
	}
	return text
}
