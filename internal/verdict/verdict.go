// Package verdict holds the objections that a plan can raise to a request: problems, which stop it, and hazards, which the
// operator must accept by code.
package verdict

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrNotFound marks a request for something that does not exist.
var ErrNotFound = errors.New("not found")

// ErrTooLarge marks input over a stated limit.
var ErrTooLarge = errors.New("too large")

// ErrUnapproved refuses a job that has hazards, on a console that requires approval.
var ErrUnapproved = errors.New("this job has hazards, so it can start only from a saved plan that another operator has approved")

// AcceptAll accepts every hazard.
const AcceptAll = "all"

// Problem is a reason why a request cannot be carried out.
type Problem struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	// Fix is SQL that removes the problem, where there is any.
	Fix string `json:"fix"`
	// Field is the form field at fault, where one is.
	Field string `json:"field,omitempty"`
	// ByAdmin says that Fix is for an administrator's session, not for a schema change.
	ByAdmin bool `json:"by_admin,omitempty"`
	// Loses says what the application gives up by the fix, if anything.
	Loses string `json:"loses,omitempty"`
	// Fails says why the fix is known to fail as things are.
	Fails string `json:"fails,omitempty"`
	// Cause is the server's error, if that is what the problem reports.
	Cause error `json:"-"`
}

// Problemf builds a problem from its code and message.
func Problemf(code, format string, args ...any) Problem {
	return Problem{Code: code, Message: fmt.Sprintf(format, args...)}
}

// WithFix adds SQL that can run as a schema change.
func (p Problem) WithFix(sql string) Problem {
	p.Fix = sql
	return p
}

// WithAdminFix adds SQL that an administrator must run.
func (p Problem) WithAdminFix(sql string) Problem {
	p.Fix, p.ByAdmin = sql, true
	return p
}

// At returns the problem with the name of the form field that it concerns.
func (p Problem) At(field string) Problem {
	p.Field = field
	return p
}

// Fixable reports whether it has a fix that a schema change can run, and that is not known to fail.
func (p Problem) Fixable() bool { return p.Fix != "" && !p.ByAdmin && p.Fails == "" }

// SameSubject reports whether two problems have one code, and begin with the same sentence, which names their object.
func (p Problem) SameSubject(other Problem) bool {
	first, _, _ := strings.Cut(p.Message, ". ")
	return p.Code == other.Code && strings.HasPrefix(other.Message, first)
}

// Err returns a refusal for this one problem.
func (p Problem) Err() error { return Refuse(p) }

// Hazard is a consequence that the operator must accept before a job starts.
type Hazard struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	// Safer is SQL that has the same result without the hazard, if there is any.
	Safer string `json:"safer,omitempty"`
	// SQL is what runs in place of what was written, if that differs.
	SQL string `json:"sql,omitempty"`
	// Subject, if set, identifies the hazard among those of its code, because the message may change while the hazard stays the same.
	Subject string `json:"-"`
}

// Verdict is a plan's problems and hazards. Every kind of plan embeds one.
type Verdict struct {
	Problems []Problem `json:"problems"`
	Hazards  []Hazard  `json:"hazards"`
	Effects  Effects   `json:"-"`
}

// Outcome returns the verdict of the plan that embeds it.
func (v Verdict) Outcome() Verdict { return v }

// Shown returns all that an operator agrees to by running the plan: its effects and its hazards.
func (v Verdict) Shown() *Effects {
	all := Effects{digests: slices.Clone(v.Effects.digests), sentences: slices.Clone(v.Effects.sentences)}
	all.AddHazards(v.Hazards...)
	return &all
}

// New returns a verdict whose lists are empty rather than null in JSON.
func New() Verdict { return Verdict{Problems: []Problem{}, Hazards: []Hazard{}} }

// Absorb moves a refusal's problems into the verdict, and returns any other error.
func (v *Verdict) Absorb(err error) error {
	if refusal, ok := errors.AsType[*RefusedError](err); ok {
		v.Problems = append(v.Problems, refusal.Problems...)
		return nil
	}
	return err
}

// Permit returns nil if there is no problem and every hazard is accepted.
func (v Verdict) Permit(accepted []string) error {
	if err := Refuse(v.Problems...); err != nil {
		return err
	}
	if slices.Contains(accepted, AcceptAll) {
		return nil
	}
	open := slices.DeleteFunc(slices.Clone(v.Hazards), func(h Hazard) bool {
		return slices.Contains(accepted, h.Code)
	})
	if len(open) > 0 {
		return &UnacceptedError{Hazards: open}
	}
	return nil
}

// RefusedError reports problems. Nothing was changed.
type RefusedError struct{ Problems []Problem }

// Refuse returns a *RefusedError, or nil if there are no problems.
func Refuse(problems ...Problem) error {
	if len(problems) == 0 {
		return nil
	}
	return &RefusedError{Problems: problems}
}

func (e *RefusedError) Error() string {
	messages := make([]string, len(e.Problems))
	for i, p := range e.Problems {
		messages[i] = p.Message
	}
	return strings.Join(messages, " ")
}

// UnacceptedError reports hazards that the operator has yet to accept.
type UnacceptedError struct{ Hazards []Hazard }

func (e *UnacceptedError) Error() string {
	return "hazards are not accepted: " + strings.Join(Codes(e.Hazards), ", ")
}

// Codes lists the distinct codes of hazards, in order of first appearance.
func Codes(hazards []Hazard) []string {
	var codes []string
	for _, h := range hazards {
		if !slices.Contains(codes, h.Code) {
			codes = append(codes, h.Code)
		}
	}
	return codes
}
