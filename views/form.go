package views

import (
	"cmp"
	"net/url"
	"slices"

	"github.com/shardhelm/shardhelm/internal/verdict"
)

// Form is what was typed into a form, and what is wrong with it.
type Form struct {
	Values   url.Values
	Problems []verdict.Problem
	// Hazards are those that the operator has yet to accept.
	Hazards []verdict.Hazard
}

// Field describes one control of a form.
type Field struct {
	Name, Label, Help    string
	Default, Placeholder string
	Required             bool
	// Secret hides what is typed, and never sends it back.
	Secret bool
	// Autocomplete tells a password manager what the field holds.
	Autocomplete string
}

// Option is one choice of a Select.
type Option struct{ Value, Label string }

// Value returns what a field shows.
func (f Form) Value(field Field) string {
	if field.Secret {
		return ""
	}
	return cmp.Or(f.Values.Get(field.Name), field.Default)
}

// At returns the problems with one field.
func (f Form) At(field string) []verdict.Problem {
	return slices.DeleteFunc(slices.Clone(f.Problems), func(p verdict.Problem) bool { return p.Field != field })
}

// Besides returns the problems that none of the given fields shows.
func (f Form) Besides(fields ...string) []verdict.Problem {
	return slices.DeleteFunc(slices.Clone(f.Problems), func(p verdict.Problem) bool { return slices.Contains(fields, p.Field) })
}

func (f Form) accepted(code string) bool { return slices.Contains(f.Values["accept"], code) }
