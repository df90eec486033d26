package handlers

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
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
}

func failureOf(err error) failure {
	if refusal, ok := errors.AsType[*verdict.RefusedError](err); ok {
		return failure{status: http.StatusUnprocessableEntity, Message: refusal.Error(), Problems: refusal.Problems}
	}
	if open, ok := errors.AsType[*verdict.UnacceptedError](err); ok {
		return failure{status: http.StatusConflict, Message: open.Error(), Hazards: open.Hazards}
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
	case errors.Is(err, verdict.ErrTooLarge):
		f.status = http.StatusRequestEntityTooLarge
	case pgerr.IsUnreachable(err):
		f.status = http.StatusServiceUnavailable
	case pgerr.IsBadValue(err):
		f.status, f.Problems = http.StatusUnprocessableEntity, []verdict.Problem{verdict.Problemf("bad_field", "%s.", f.Message)}
	}
	return f
}

func (c *Console) fail(w http.ResponseWriter, r *http.Request, err error) {
	f := failureOf(err)
	switch {
	case r.Context().Err() != nil:
		f = failure{status: http.StatusServiceUnavailable, Message: "The console is stopping."}
	case f.status >= http.StatusInternalServerError:
		c.Log.Error("request failed", "method", r.Method, "path", r.URL.Path, "error", f.Message)
	}
	if wantsJSON(r) {
		err = sendJSON(w, f.status, f)
	} else {
		err = sendPage(w, r, f.status, views.Failure(http.StatusText(f.status), f.Message, f.Problems))
	}
	if err != nil {
		http.Error(w, f.Message, f.status)
	}
}

// refused shows a browser its form again, with what was typed and what is wrong
// with it. For a script, and for an error that is no refusal, it returns err.
func refused(w http.ResponseWriter, r *http.Request, err error, typed *Form, page func(views.Form) templ.Component) error {
	f := failureOf(err)
	if wantsJSON(r) || len(f.Problems)+len(f.Hazards) == 0 {
		return err
	}
	return sendPage(w, r, f.status, page(views.Form{Values: typed.values, Problems: f.Problems, Hazards: f.Hazards}))
}
