package verdict

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"
)

func TestPermit(t *testing.T) {
	hazards := []Hazard{{Code: "rewrite"}, {Code: "scan"}, {Code: "rewrite"}}
	problems := []Problem{Problemf("a", "Need %d.", 2), Problemf("b", "No key.")}
	for _, tt := range []struct {
		verdict  Verdict
		accepted []string
		want     string
	}{
		{New(), nil, "<nil>"},
		{Verdict{Hazards: hazards}, nil, "hazards are not accepted: rewrite, scan"},
		{Verdict{Hazards: hazards}, []string{"rewrite", "other"}, "hazards are not accepted: scan"},
		{Verdict{Hazards: hazards}, []string{"scan", "rewrite"}, "<nil>"},
		{Verdict{Hazards: hazards}, []string{AcceptAll}, "<nil>"},
		{Verdict{Problems: problems, Hazards: hazards}, []string{AcceptAll}, "Need 2. No key."},
	} {
		if got := fmt.Sprint(tt.verdict.Permit(tt.accepted)); got != tt.want {
			t.Errorf("accepting %v: got %q, want %q", tt.accepted, got, tt.want)
		}
	}
}

func TestAbsorb(t *testing.T) {
	refusal := Problemf("a", "No.").At("key").WithAdminFix("SELECT 1;").Err()
	for _, tt := range []struct {
		err, returned error
		want          string
	}{
		{nil, nil, `{"problems":[],"hazards":[]}`},
		{ErrNotFound, ErrNotFound, `{"problems":[],"hazards":[]}`},
		{fmt.Errorf("plan: %w", refusal), nil, `{"problems":[{"code":"a","message":"No.","fix":"SELECT 1;","field":"key","by_admin":true}],"hazards":[]}`},
	} {
		v := New()
		returned := v.Absorb(tt.err)
		if got, err := json.Marshal(v); err != nil || string(got) != tt.want || !errors.Is(returned, tt.returned) {
			t.Errorf("%v: returned %v, and left %s (%v)", tt.err, returned, got, err)
		}
	}
}
