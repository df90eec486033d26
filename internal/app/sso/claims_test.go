package sso

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestClaimsGiveANameAndARole(t *testing.T) {
	config := Config{Issuer: "i", ClientID: "c", GroupsClaim: "teams", AdminGroups: []string{"a"}, OperatorGroups: []string{"o", "dba"}, ViewerGroups: []string{"v", ""}}
	for token, want := range map[string]string{
		`{"sub": "1", "preferred_username": "ann", "email": "a@x", "teams": ["v", "a"]}`: "{i 1 ann admin}",
		`{"sub": "1", "email": "a@x", "teams": "dba", "azp": "c"}`:                       "{i 1 a@x operator}",
		`{"sub": "1", "teams": ["x", "v"]}`:                                              "{i 1 1 viewer}",
		`{"sub": "1", "preferred_username": "Юля", "email": "A+b@x"}`:                    "{i 1 a_b@x }",
		`{"sub": "auth0|1"}`:                       "{i auth0|1 auth0_1 }",
		`{"sub": "1", "groups": ["a"]}`:            "{i 1 1 }",
		`{"sub": "1", "teams": {"a": true}}`:       "{i 1 1 }",
		`{"sub": "1", "teams": ["A", "a,o"]}`:      "{i 1 1 }",
		`{"teams": ["a"]}`:                         "The provider's ID token names no subject.",
		`{"sub": "1", "teams": ["a"], "azp": "d"}`: "The provider's ID token was issued to another client.",
	} {
		var all claims
		if err := json.Unmarshal([]byte(token), &all); err != nil {
			t.Fatal(err)
		}
		identity, err := config.identify(all)
		got := fmt.Sprint(identity)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", token, got, want)
		}
	}
}
