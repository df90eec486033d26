package handlers

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/views"
)

// statusError is an error that knows its HTTP status.
type statusError struct {
	status  int
	message string
}

func (e *statusError) Error() string { return e.message }

// Status returns a handler that always fails in the same way.
func Status(status int, message string) Handler {
	return func(http.ResponseWriter, *http.Request) error { return &statusError{status, message} }
}

// failure is an error as a client sees it.
type failure struct {
	status   int
	Message  string            `json:"error"`
	Problems []verdict.Problem `json:"problems,omitempty"`
	Hazards  []verdict.Hazard  `json:"hazards,omitempty"`
	// Differences says how a saved plan differs from what would happen now.
	Differences []string `json:"differences,omitempty"`
}

// asProblems returns the failure for a form that has no place for anything but problems.
func (f failure) asProblems() []verdict.Problem {
	problems := slices.Clone(f.Problems)
	for _, hazard := range f.Hazards {
		problems = append(problems, verdict.Problemf(hazard.Code, "A hazard has to be accepted in a plan: %s", hazard.Message))
	}
	if len(problems) == 0 {
		problems = append(problems, verdict.Problemf("failed", "%s", f.Message))
	}
	return problems
}

func failureOf(err error) failure {
	if refusal, ok := errors.AsType[*verdict.RefusedError](err); ok {
		return failure{status: http.StatusUnprocessableEntity, Message: refusal.Error(), Problems: refusal.Problems}
	}
	if open, ok := errors.AsType[*verdict.UnacceptedError](err); ok {
		return failure{status: http.StatusConflict, Message: open.Error(), Hazards: open.Hazards}
	}
	if stale, ok := errors.AsType[*verdict.StaleError](err); ok {
		return failure{status: http.StatusConflict, Message: stale.Error(), Problems: stale.Problems, Differences: stale.Sentences()}
	}
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return failure{status: http.StatusRequestEntityTooLarge, Message: fmt.Sprintf("The request is larger than %d MB.", large.Limit>>20)}
	}
	if locked, ok := errors.AsType[*auth.LockedError](err); ok {
		return failure{status: http.StatusTooManyRequests, Message: locked.Error()}
	}
	if known, ok := errors.AsType[*statusError](err); ok {
		return failure{status: known.status, Message: known.message}
	}
	f := failure{status: http.StatusInternalServerError, Message: pgerr.Describe(err)}
	switch {
	case errors.Is(err, verdict.ErrNotFound):
		f.status = http.StatusNotFound
	case errors.Is(err, verdict.ErrUnapproved):
		f.status, f.Problems = http.StatusForbidden, []verdict.Problem{verdict.Problemf("approval_required", "Not started: %s.", err)}
	case errors.Is(err, plans.ErrOwnPlan):
		f.status, f.Problems = http.StatusForbidden, []verdict.Problem{verdict.Problemf("own_plan", "Not approved: %s.", err)}
	case errors.Is(err, verdict.ErrTooLarge):
		f.status = http.StatusRequestEntityTooLarge
	case pgerr.IsUnreachable(err):
		f.status = http.StatusServiceUnavailable
		// A query that names no node has run on the coordinator's pool.
		if placed, ok := errors.AsType[*pgerr.NodeError](err); !ok || placed.Node == topology.CoordinatorName {
			f.Problems = []verdict.Problem{verdict.Problemf("coordinator_down", "The coordinator does not answer, and the console keeps all its state there. The error was: %s", f.Message)}
		}
	case pgerr.IsBadValue(err):
		f.status, f.Problems = http.StatusUnprocessableEntity, []verdict.Problem{verdict.Problemf("bad_field", "%s.", f.Message)}
	}
	return f
}

// logFailure returns an error as the client sees it, and logs it unless the client is at fault.
func (c *Console) logFailure(r *http.Request, err error) failure {
	f := failureOf(err)
	switch {
	case r.Context().Err() != nil:
		f = failure{status: http.StatusServiceUnavailable, Message: "The console is stopping."}
	case f.status >= http.StatusInternalServerError:
		c.Log.Error("request failed", "method", r.Method, "path", r.URL.Path, "error", f.Message)
	}
	return f
}

func (c *Console) fail(w http.ResponseWriter, r *http.Request, err error) {
	f := c.logFailure(r, err)
	if wantsJSON(r) {
		err = sendJSON(w, f.status, f)
	} else {
		err = sendRefusal(w, r, f.status, nil, views.Failure(f.status, f.asProblems(), refererPath(r)))
	}
	if err != nil {
		http.Error(w, f.Message, f.status)
	}
}

// refused shows a browser its form again, with what was typed and what is wrong
// with it. For a script, and for an error that is no refusal, it returns err.
func refused(w http.ResponseWriter, r *http.Request, err error, typed *Form, page func(views.Form) templ.Component) error {
	f := failureOf(err)
	if wantsJSON(r) || len(f.Problems)+len(f.Hazards)+len(f.Differences) == 0 {
		return err
	}
	return sendRefusal(w, r, f.status, f.Problems, page(views.Form{Values: typed.values, Problems: f.Problems, Hazards: f.Hazards, Differences: f.Differences}))
}

// sendRefusal sends a page that, after a post, opens by saying that nothing was done, and points at the fields in question.
func sendRefusal(w http.ResponseWriter, r *http.Request, status int, problems []verdict.Problem, page templ.Component) error {
	if r.Method == http.MethodPost {
		r = r.WithContext(views.WithRefusal(r.Context(), views.Refusal{Problems: problems, InDoubt: status >= http.StatusInternalServerError}))
	}
	return sendPage(w, r, status, page)
}

// refererPath returns the page of this console from which a request came, or "".
func refererPath(r *http.Request) string {
	from, err := url.Parse(r.Referer())
	if err != nil || from.Host != r.Host {
		return ""
	}
	return localPath(from.RequestURI(), "")
}
