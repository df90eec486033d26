package jobs

import (
	"slices"
	"time"
)

// Progress is everything that a job reports about itself. It is kept in memory and saved at intervals.
type Progress struct {
	// Activity is one sentence on what the job is doing or waiting for.
	Activity string          `json:"activity"`
	Phases   []PhaseProgress `json:"phases,omitempty"`
	Tables   []TableProgress `json:"tables,omitempty"`
	Tally    Tally           `json:"tally"`
	// Attempt counts the tries at getting the locks that the job now needs.
	Attempt int            `json:"attempt,omitempty"`
	Waits   []Wait         `json:"waits,omitempty"`
	Steps   []StepProgress `json:"steps,omitempty"`
	Copy    CopyProgress   `json:"copy,omitzero"`
	Lag     Lag            `json:"lag,omitzero"`
	// Limits holds those of a transfer, as they are now.
	Limits *Limits `json:"limits,omitempty"`
	// Flow is set for a job that takes rows from some shards to others.
	Flow     *Flow     `json:"flow,omitempty"`
	Timeline []Event   `json:"timeline,omitempty"`
	Failures []Failure `json:"failures,omitempty"`
	// Cause is set in a gateway's job that has failed with an error of PostgreSQL's.
	Cause *Cause `json:"cause,omitempty"`
	// Stayed says what remains of the job's work if it stops now, where Steps does not.
	Stayed string `json:"stayed,omitempty"`
	// Stuck says that the clean-up has failed, and is being tried again.
	Stuck bool `json:"stuck,omitempty"`
	// HeldMillis is the longest that an attempt to cut over, failed ones too, kept the application waiting.
	HeldMillis float64 `json:"held_ms,omitempty"`
}

// Cause holds the fields of an error, as PostgreSQL sends them to a client.
type Cause struct {
	Code       string `json:"code"`
	Message    string `json:"message"`
	Detail     string `json:"detail,omitempty"`
	Hint       string `json:"hint,omitempty"`
	Position   int32  `json:"position,omitempty"`
	Schema     string `json:"schema,omitempty"`
	Table      string `json:"table,omitempty"`
	Column     string `json:"column,omitempty"`
	Constraint string `json:"constraint,omitempty"`
}

// PhaseProgress names a phase.
type PhaseProgress struct {
	Name  string `json:"name"`
	Final bool   `json:"final,omitempty"`
}

// StepProgress is one step of a script.
type StepProgress struct {
	SQL       string `json:"sql"`
	Committed bool   `json:"committed"`
	// File names its file, in a job that has several.
	File string `json:"file,omitempty"`
}

// CopyProgress measures a copy. TotalRows is an estimate until the copy ends.
type CopyProgress struct {
	Rows          int64   `json:"rows"`
	TotalRows     int64   `json:"total_rows"`
	Bytes         int64   `json:"bytes"`
	RowsPerSecond float64 `json:"rows_per_second"`
}

// TimeLeft estimates how long the copy will go on.
func (c CopyProgress) TimeLeft() (time.Duration, bool) {
	if c.RowsPerSecond <= 0 || c.Rows >= c.TotalRows {
		return 0, false
	}
	return time.Duration(float64(c.TotalRows-c.Rows) / c.RowsPerSecond * float64(time.Second)), true
}

// Lag is how far the shards are behind their source.
type Lag struct {
	Bytes         int64   `json:"bytes"`
	Seconds       float64 `json:"seconds"`
	Changes       int64   `json:"changes"`
	RetainedBytes int64   `json:"retained_bytes"`
	// Interrupted says why no change is being replayed, while a node is unreachable.
	Interrupted string `json:"interrupted,omitempty"`
	// History holds the latest samples of Bytes, oldest first.
	History []int64     `json:"history,omitempty"`
	Sources []SourceLag `json:"sources,omitempty"`
}

// SourceLag is the part of the lag that is one node's.
type SourceLag struct {
	Node          string  `json:"node"`
	Bytes         int64   `json:"bytes"`
	Seconds       float64 `json:"seconds"`
	RetainedBytes int64   `json:"retained_bytes"`
}

// Limits protect a transfer's sources.
type Limits struct {
	// RowsPerSecond slows the copy. 0 is no limit.
	RowsPerSecond int64 `json:"rows_per_second"`
	// WALBytes is how much WAL a source may retain before the job gives up.
	WALBytes int64 `json:"wal_bytes"`
}

// Flow says which old shards have rows for which new ones: those whose places in the two lists are equal, modulo Modulus.
type Flow struct {
	From    []FlowEnd `json:"from"`
	To      []FlowEnd `json:"to"`
	Modulus int       `json:"modulus"`
}

// FlowEnd is one shard or, where there are many, all of a worker's.
type FlowEnd struct {
	Label string `json:"label"`
	Node  string `json:"node"`
}

// Wait describes a session that blocks the job.
type Wait struct {
	Node string `json:"node"`
	// Relation and Mode are the lock that the job wants. Relation is empty for a wait on a transaction.
	Relation string `json:"relation"`
	Mode     string `json:"mode"`
	// PID is the blocker's process, or 0 for a prepared transaction.
	PID         int32   `json:"pid"`
	Role        string  `json:"role"`
	Application string  `json:"application"`
	State       string  `json:"state"`
	Query       string  `json:"query"`
	Seconds     float64 `json:"seconds"`
	// Began identifies its transaction by when that began, in microseconds since 1970. It is 0 if that is not known.
	Began int64 `json:"began,omitempty"`
}

// Event is one line of a job's timeline.
type Event struct {
	At      time.Time `json:"at"`
	Message string    `json:"message"`
}

// CellState is what is happening to one placement.
type CellState byte

// A placement's states.
const (
	CellQueued    CellState = 'q'
	CellRunning   CellState = 'r'
	CellBlocked   CellState = 'w'
	CellStreaming CellState = 's'
	CellPrepared  CellState = 'p'
	CellDone      CellState = 'd'
	CellFailed    CellState = 'f'
	// CellUntouched is a placement that is no part of the job's work. It is not counted.
	CellUntouched CellState = 'u'
)

// CellStates holds one state per shard, and is one letter per shard in JSON.
type CellStates []CellState

func (s CellStates) String() string { return string(s) }

// MarshalText implements encoding.TextMarshaler.
func (s CellStates) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *CellStates) UnmarshalText(text []byte) error {
	*s = CellStates(string(text))
	return nil
}

// TableProgress holds one table's placements, by shard index.
type TableProgress struct {
	Name string `json:"name"`
	// Workers names the workers; Placements holds an index into it for each shard.
	Workers    []string   `json:"workers"`
	Placements []int      `json:"placements"`
	States     CellStates `json:"states"`
	Rows       []int64    `json:"rows,omitempty"`
}

// Cell is one placement in a job's progress.
type Cell struct{ Table, Shard int }

// Tally counts a job's placements.
type Tally struct {
	Total  int `json:"total"`
	Done   int `json:"done"`
	Failed int `json:"failed"`
}

// Set changes the state of some placements.
func (p *Progress) Set(state CellState, cells ...Cell) {
	for _, cell := range cells {
		p.Tables[cell.Table].States[cell.Shard] = state
	}
}

// Place shows a placement on a worker.
func (p *Progress) Place(cell Cell, worker string) {
	table := &p.Tables[cell.Table]
	if !slices.Contains(table.Workers, worker) {
		table.Workers = append(slices.Clip(table.Workers), worker)
	}
	table.Placements[cell.Shard] = slices.Index(table.Workers, worker)
}

// Replace moves every placement that is in one of the former states to another.
func (p *Progress) Replace(state CellState, former ...CellState) {
	for _, table := range p.Tables {
		for i, s := range table.States {
			if slices.Contains(former, s) {
				table.States[i] = state
			}
		}
	}
}

// snapshot returns a deep copy with an up-to-date tally.
func (p *Progress) snapshot() Progress {
	s := *p
	s.Tally = Tally{}
	s.Tables = slices.Clone(p.Tables)
	for i := range s.Tables {
		table := &s.Tables[i]
		table.States, table.Rows, table.Placements = slices.Clone(table.States), slices.Clone(table.Rows), slices.Clone(table.Placements)
		s.Tally.Total += len(table.States)
		for _, state := range table.States {
			switch state {
			case CellDone:
				s.Tally.Done++
			case CellFailed:
				s.Tally.Failed++
			case CellUntouched:
				s.Tally.Total--
			}
		}
	}
	s.Failures = slices.Clone(p.Failures)
	s.Steps, s.Timeline, s.Lag.History = slices.Clone(p.Steps), slices.Clone(p.Timeline), slices.Clone(p.Lag.History)
	return s
}

// Percent says how far the copy is or, without one, how many placements are done. It is false if neither is known.
func (p *Progress) Percent() (int, bool) {
	switch {
	case p.Copy.TotalRows > 0:
		return int(min(100, 100*p.Copy.Rows/p.Copy.TotalRows)), true
	case p.Tally.Total > 0:
		return 100 * p.Tally.Done / p.Tally.Total, true
	}
	return 0, false
}
