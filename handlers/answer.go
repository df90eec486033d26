package handlers

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/a-h/templ"
	"github.com/go-chi/chi/v5"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/views"
)

func wantsJSON(r *http.Request) bool {
	return strings.Contains(strings.ToLower(r.Header.Get("Accept")), "application/json")
}

// actor names who is making the request, for a job's record.
func actor(r *http.Request) string { return auth.UserOf(r.Context()).Name }

// pathValue returns a parameter of the route.
func pathValue(r *http.Request, name string) string {
	value, _ := url.PathUnescape(chi.URLParam(r, name)) // the server has refused any path with a bad escape
	return value
}

// parseID reads the number of a job or a plan.
func parseID(what, text string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s %q: %w", what, text, verdict.ErrNotFound)
	}
	return id, nil
}

// answer sends a value to a script, and its page to a browser.
func answer[T any](w http.ResponseWriter, r *http.Request, value T, page templ.Component) error {
	if wantsJSON(r) {
		return sendJSON(w, http.StatusOK, value)
	}
	return sendPage(w, r, http.StatusOK, page)
}

// done answers a request that changed something: a script gets the value, and a browser moves on.
func done[T any](w http.ResponseWriter, r *http.Request, value T, next string) error {
	if wantsJSON(r) {
		return sendJSON(w, http.StatusOK, value)
	}
	return redirect(w, r, next)
}

// jobRef is the answer to a request that started a job.
type jobRef struct {
	ID int64 `json:"id"`
}

// started answers a request that started a job.
func started(w http.ResponseWriter, r *http.Request, id int64) error {
	if wantsJSON(r) {
		w.Header().Set("Location", views.JobPath(id))
		return sendJSON(w, http.StatusAccepted, jobRef{ID: id})
	}
	return redirect(w, r, views.JobPath(id))
}

func redirect(w http.ResponseWriter, r *http.Request, path string) error {
	http.Redirect(w, r, path, http.StatusSeeOther) //nolint:gosec // a path of ours, or one that localPath has passed
	return nil
}

func sendJSON[T any](w http.ResponseWriter, status int, value T) error {
	body, err := json.Marshal(value)
	if err == nil {
		send(w, status, "application/json", append(body, '\n'))
	}
	return err
}

// streamJSON sends an answer that may be too large to be held in memory.
func streamJSON(w http.ResponseWriter, write func(io.Writer) error) {
	w.Header().Set("Content-Type", "application/json")
	_ = write(w) // a client that has left needs no answer, and any other cannot parse one that is cut short
}

// sendPage renders the whole page first, so that a failure is never half a page with status 200.
func sendPage(w http.ResponseWriter, r *http.Request, status int, page templ.Component) error {
	var body bytes.Buffer
	err := page.Render(r.Context(), &body)
	if err == nil {
		send(w, status, "text/html; charset=utf-8", body.Bytes())
	}
	return err
}

func sendText(w http.ResponseWriter, text string) {
	send(w, http.StatusOK, "text/plain; charset=utf-8", []byte(text))
}

func send(w http.ResponseWriter, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_, _ = w.Write(body) //nolint:gosec // pages are escaped as they are rendered, and a client that has left needs no answer
}
