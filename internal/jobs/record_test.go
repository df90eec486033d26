package jobs

import (
	"testing"
	"time"
)

func TestTimeTakenLeavesOutIdleTime(t *testing.T) {
	at := func(minute int) time.Time { return time.Unix(int64(60*minute), 0) }
	for name, tt := range map[string]struct {
		state    State
		requests []Request
		want     int
	}{
		"straight through":      {Running, nil, 90},
		"paused and resumed":    {Running, []Request{{Action: Pause, At: at(20)}, {Action: Resume, At: at(50)}}, 60},
		"still paused":          {Paused, []Request{{Action: Pause, At: at(20)}, {Action: Pause, At: at(30)}}, 10},
		"paused too late":       {Succeeded, []Request{{Action: Pause, At: at(20)}}, 90},
		"paused, then canceled": {Canceled, []Request{{Action: Pause, At: at(20)}, {Action: Cancel, At: at(95)}}, 15},
		"failed and resumed":    {Succeeded, []Request{{Action: Resume, At: at(90), EndedAt: new(at(15))}}, 15},
		"canceled in the queue": {Succeeded, []Request{{Action: Cancel, At: at(1)}, {Action: Resume, At: at(5), EndedAt: new(at(1))}}, 90},
	} {
		job := Job{State: tt.state, StartedAt: new(at(10)), Requests: tt.requests}
		if got := job.TimeTaken(at(100)); got != time.Duration(tt.want)*time.Minute {
			t.Errorf("%s: got %s, want %d minutes", name, got, tt.want)
		}
	}
}

func TestOnlyACancelThatCameTooLateIsRemarkedOn(t *testing.T) {
	cancel, resume := Request{Action: Cancel}, Request{Action: Resume}
	for _, tt := range []struct {
		state    State
		requests []Request
		want     string
	}{
		{Succeeded, nil, ""},
		{Canceled, []Request{cancel}, ""},
		{Succeeded, []Request{cancel, resume}, ""},
		{Succeeded, []Request{cancel, resume, cancel}, CancelCameTooLate},
	} {
		if got := Remark(tt.state, tt.requests); got != tt.want {
			t.Errorf("%s after %v: got %q, want %q", tt.state, tt.requests, got, tt.want)
		}
	}
}

func TestAnExcerptIsCutBetweenCharacters(t *testing.T) {
	for most, want := range map[int]Excerpt{2: {SQL: "aé", Cut: true}, 3: {SQL: "aéb"}} {
		if got := NewExcerpt("aéb", most); got != want {
			t.Errorf("at %d: got %+v, want %+v", most, got, want)
		}
	}
}
