package jobs

import (
	"encoding/json"
	"slices"
	"testing"
	"time"
)

func progressOf(states string) *Progress {
	return &Progress{Tables: []TableProgress{{States: CellStates(states)}}}
}

func TestPlacementStates(t *testing.T) {
	for _, tt := range []struct {
		change func(*Progress)
		want   string
		tally  Tally
	}{
		{func(p *Progress) { p.Set(CellDone, Cell{Shard: 0}, Cell{Shard: 1}) }, "ddpdf", Tally{5, 3, 1}},
		{func(p *Progress) { p.Replace(CellFailed, CellRunning, CellPrepared) }, "qffdf", Tally{5, 1, 3}},
		{(*Progress).ForgetFailures, "qrpdq", Tally{5, 1, 0}},
	} {
		p := progressOf("qrpdf")
		before := p.snapshot()
		tt.change(p)
		if got := p.snapshot(); got.Tables[0].States.String() != tt.want || got.Tally != tt.tally {
			t.Errorf("got %s and %+v, want %s and %+v", got.Tables[0].States, got.Tally, tt.want, tt.tally)
		}
		if got := before.Tables[0].States.String(); got != "qrpdf" {
			t.Errorf("an earlier snapshot has changed to %s", got)
		}
	}
}

func TestPercentAndTimeLeft(t *testing.T) {
	for _, tt := range []struct {
		progress Progress
		// Both are -1 if they are not known.
		percent int
		left    time.Duration
	}{
		{Progress{}, -1, -1},
		{Progress{Tally: Tally{Total: 3, Done: 2}}, 66, -1},
		{Progress{Tally: Tally{Total: 3}, Copy: CopyProgress{Rows: 250, TotalRows: 1000, RowsPerSecond: 50}}, 25, 15 * time.Second},
		{Progress{Copy: CopyProgress{Rows: 1200, TotalRows: 1000, RowsPerSecond: 50}}, 100, -1},
	} {
		percent, known := tt.progress.Percent()
		if !known {
			percent = -1
		}
		left, known := tt.progress.Copy.TimeLeft()
		if !known {
			left = -1
		}
		if percent != tt.percent || left != tt.left {
			t.Errorf("got %d%% and %s, want %d%% and %s", percent, left, tt.percent, tt.left)
		}
	}
}

func TestStatesAreStoredAsLetters(t *testing.T) {
	var states CellStates
	if err := json.Unmarshal([]byte(`"qd"`), &states); err != nil || !slices.Equal(states, CellStates{CellQueued, CellDone}) {
		t.Fatalf("read %v: %v", states, err)
	}
	if encoded, err := json.Marshal(states); err != nil || string(encoded) != `"qd"` {
		t.Errorf("wrote %s: %v", encoded, err)
	}
}
