package jobs

import (
	"slices"
	"testing"
)

func TestActions(t *testing.T) {
	r := NewRunner(nil, nil)
	r.Register(Kind{Name: "transfer", Pausable: true})
	r.Register(Kind{Name: "change", Resumable: true})
	final := Progress{Phases: []PhaseProgress{{Name: "finish", Final: true}}}
	for name, tt := range map[string]struct {
		job  Job
		want []Action
	}{
		"running":                     {Job{Kind: "change", State: Running}, []Action{Cancel}},
		"running and pausable":        {Job{Kind: "transfer", State: Running}, []Action{Pause, Cancel}},
		"paused":                      {Job{Kind: "transfer", State: Paused}, []Action{Resume, Cancel}},
		"waiting":                     {Job{Kind: "transfer", State: Waiting}, []Action{CutOver, Pause, Cancel}},
		"past the point of no return": {Job{Kind: "transfer", State: Running, Phase: "finish", Progress: final}, nil},
		"cleaning up":                 {Job{Kind: "transfer", State: Running, Stopping: true}, nil},
		"stuck in its clean-up":       {Job{Kind: "transfer", State: Running, Stopping: true, Progress: Progress{Stuck: true}}, []Action{Abandon}},
		"failed":                      {Job{Kind: "transfer", State: Failed}, nil},
		"failed and resumable":        {Job{Kind: "change", State: Failed}, []Action{Resume}},
		"succeeded":                   {Job{Kind: "change", State: Succeeded}, nil},
	} {
		if got := r.Actions(tt.job); !slices.Equal(got, tt.want) {
			t.Errorf("%s: got %v, want %v", name, got, tt.want)
		}
	}
}
