package verdict

import (
	"errors"
	"slices"
	"testing"
)

func effectsOf(sentences ...string) *Effects {
	var e Effects
	for _, sentence := range sentences {
		e.Addf("%s", sentence)
	}
	return &e
}

func TestAJobMayDoOnlyWhatWasShown(t *testing.T) {
	shown := effectsOf("drops a", "drops b").Digests()
	for _, tt := range []struct{ now, want []string }{
		{nil, nil},
		{[]string{"drops b"}, nil},
		{[]string{"drops b", "drops a", "drops a"}, nil},
		{[]string{"drops c", "drops a", "drops c", "drops d"}, []string{"drops c", "drops d"}},
	} {
		var got []string
		if stale, ok := errors.AsType[*StaleError](effectsOf(tt.now...).Within(shown)); ok {
			got = stale.Sentences()
		}
		if !slices.Equal(got, tt.want) {
			t.Errorf("%q differs by %q, want %q", tt.now, got, tt.want)
		}
	}
}

func TestAnEffectWhoseTextIsNotKeptStillCounts(t *testing.T) {
	var e Effects
	for i := range 2 * keptSentences {
		e.Addf("drops %d", i)
	}
	shown := e.Digests()
	if err := e.Within(shown); err != nil {
		t.Fatal(err)
	}
	e.Addf("drops one more")
	if stale, ok := errors.AsType[*StaleError](e.Within(shown)); !ok || !stale.More {
		t.Errorf("got %v, want a difference without a name", stale)
	}
}

func TestAHazardIsKnownByItsMessageUnlessItHasASubject(t *testing.T) {
	for subjects, same := range map[[2]string]bool{{"", ""}: false, {"a", "a"}: true, {"a", "b"}: false} {
		before := Verdict{Hazards: []Hazard{{Code: "links", Message: "3 sessions", Subject: subjects[0]}}}
		after := Verdict{Hazards: []Hazard{{Code: "links", Message: "4 sessions", Subject: subjects[1]}}}
		if err := after.Shown().Within(before.Shown().Digests()); (err == nil) != same {
			t.Errorf("with the subjects %q: %v", subjects, err)
		}
	}
}
