package sso

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/shardhelm/shardhelm/internal/app/auth"
)

// claims are those of an ID token that has been verified. The operator chooses the name of one, so they are not a struct.
type claims map[string]json.RawMessage

// text returns "" for a claim that is missing or no string.
func (c claims) text(name string) (value string) {
	_ = json.Unmarshal(c[name], &value)
	return value
}

// name returns a claim as the name of an account, or "".
func (c claims) name(claim string) string { return auth.NearestName(c.text(claim)) }

// list also reads a single string, which some providers send for a user with one group.
func (c claims) list(name string) (values []string) {
	if json.Unmarshal(c[name], &values) != nil {
		return []string{c.text(name)}
	}
	return values
}

func (config Config) identify(c claims) (auth.Identity, error) {
	switch party := c.text("azp"); {
	case c.text("sub") == "":
		return auth.Identity{}, auth.Deniedf("The provider's ID token names no subject.")
	case party != "" && party != config.ClientID:
		return auth.Identity{}, auth.Deniedf("The provider's ID token was issued to another client.")
	}
	identity := auth.Identity{Subject: config.Issuer + " " + c.text("sub"), Name: cmp.Or(c.name("preferred_username"), c.name("email"), c.name("sub"))}
	groups := c.list(config.GroupsClaim)
	member := func(group string) bool { return group != "" && slices.Contains(groups, group) }
	switch {
	case slices.ContainsFunc(config.AdminGroups, member):
		identity.Role = auth.Admin
	case slices.ContainsFunc(config.OperatorGroups, member):
		identity.Role = auth.Operator
	case slices.ContainsFunc(config.ViewerGroups, member):
		identity.Role = auth.Viewer
	}
	return identity, nil
}
