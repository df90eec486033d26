// Package direct decides whether a statement can go straight to a shard, and to which. It proves that once for each
// shape of statement and kind of session, and counts what each shape costs.
package direct

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/script"
)

const (
	// LongestShape bounds the shape of a statement that may go direct.
	LongestShape = 32 << 10
	// shapesBytes bounds all shapes together. Each counts as its text and entryBytes.
	shapesBytes = 2 << 20
	entryBytes  = 512
	// mostReasons bounds the paths that are counted apart for one shape.
	mostReasons = 8
	// mostReported bounds the statements of a report, and longestShown the characters of each.
	mostReported = 300
	longestShown = 1000
)

// Shape stands for all statements that differ only in their constants, comments and spaces.
type Shape struct {
	// Outline is what holds for all of them.
	Outline *script.Request

	text    string
	shown   func() string
	dropped atomic.Bool

	mu     sync.Mutex
	counts []pathCount
}

type pathCount struct {
	reason string
	calls  int64
	total  time.Duration
}

// Shapes holds the shapes that a gateway has seen. When it is full, it drops the half that has taken the least time.
type Shapes struct {
	mu     sync.RWMutex
	byText map[string]*Shape
	bytes  int

	direct, routed atomic.Int64
}

// Find returns nil for a shape that is not known.
func (all *Shapes) Find(text []byte) *Shape {
	all.mu.RLock()
	defer all.mu.RUnlock()
	return all.byText[string(text)]
}

// Add returns the shape, with the given outline unless it is known already.
func (all *Shapes) Add(text string, outline *script.Request) *Shape {
	all.mu.Lock()
	defer all.mu.Unlock()
	if known := all.byText[text]; known != nil {
		return known
	}
	if all.byText == nil {
		all.byText = map[string]*Shape{}
	}
	if all.bytes > shapesBytes {
		all.dropCheapest()
	}
	shape := &Shape{Outline: outline, text: text, shown: sync.OnceValue(func() string { return show(text) })}
	all.byText[text], all.bytes = shape, all.bytes+len(text)+entryBytes
	return shape
}

func show(text string) string {
	shown := []rune(strings.ToValidUTF8(script.ShowShape(text), "?"))
	if len(shown) > longestShown {
		return string(shown[:longestShown]) + "…"
	}
	return string(shown)
}

func (all *Shapes) dropCheapest() {
	totals := make(map[*Shape]time.Duration, len(all.byText))
	for _, shape := range all.byText {
		totals[shape] = 0
		for _, count := range shape.paths() {
			totals[shape] += count.total
		}
	}
	for _, shape := range slices.SortedFunc(maps.Keys(totals), func(a, b *Shape) int { return cmp.Compare(totals[a], totals[b]) }) {
		if all.bytes <= shapesBytes/2 {
			return
		}
		shape.dropped.Store(true)
		delete(all.byText, shape.text)
		all.bytes -= len(shape.text) + entryBytes
	}
}

func (s *Shape) paths() []pathCount {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.counts)
}

// Count notes a statement that has succeeded. The reason says why it was routed, and is empty if it was not.
func (all *Shapes) Count(s *Shape, reason string, took time.Duration) {
	if reason == "" {
		all.direct.Add(1)
	} else {
		all.routed.Add(1)
	}
	// A prepared statement outlasts its shape's place here.
	if s.dropped.Load() {
		s = all.Add(s.text, s.Outline)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.counts, func(c pathCount) bool { return c.reason == reason })
	if i < 0 {
		if len(s.counts) == mostReasons {
			s.counts = slices.Delete(s.counts, 0, 1)
		}
		i, s.counts = len(s.counts), append(s.counts, pathCount{reason: reason})
	}
	s.counts[i].calls++
	s.counts[i].total += took
}

// Totals returns how many statements have been counted on each path.
func (all *Shapes) Totals() (direct, routed int64) { return all.direct.Load(), all.routed.Load() }

// Report returns the statements that have taken the most time.
func (all *Shapes) Report() []topology.Statement {
	all.mu.RLock()
	shapes := slices.Collect(maps.Values(all.byText))
	all.mu.RUnlock()
	var statements []topology.Statement
	for _, shape := range shapes {
		for _, count := range shape.paths() {
			statements = append(statements, topology.NewStatement(shape.shown(), count.reason, count.calls, count.total))
		}
	}
	return topology.Costliest(statements, mostReported)
}
