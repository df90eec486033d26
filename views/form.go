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
	// Differences says how a saved plan differs from what would happen now.
	Differences []string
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
	// Refreshes is the id of the button that a change of the field presses.
	Refreshes string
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

func (f Form) has(field, value string) bool { return slices.Contains(f.Values[field], value) }

// only returns the values of some fields.
func (f Form) only(fields ...string) url.Values {
	values := url.Values{}
	for _, field := range fields {
		values[field] = f.Values[field]
	}
	return values
}

// optionsOf returns options that are their own labels.
func optionsOf(values []string) []Option {
	options := make([]Option, len(values))
	for i, value := range values {
		options[i] = Option{Value: value, Label: value}
	}
	return options
}

// withTyped adds the values that a list lacks, since a browser would otherwise choose another in silence.
func withTyped(options []Option, typed ...string) []Option {
	for _, value := range typed {
		if value != "" && !slices.ContainsFunc(options, func(o Option) bool { return o.Value == value }) {
			options = append(slices.Clip(options), Option{Value: value, Label: value})
		}
	}
	return options
}
