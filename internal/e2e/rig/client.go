package rig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/observe/status"
	"github.com/shardhelm/shardhelm/internal/ops/change"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// Client talks to a console as a script does. It fails the test if an answer holds a password.
type Client struct {
	URL string
	// Header goes with every request.
	Header http.Header

	t    testing.TB
	http *http.Client
}

// NewClient returns a client that sends the token, asks for JSON and follows no redirect.
func NewClient(t testing.TB, url string) *Client {
	client := &http.Client{
		Transport:     &http.Transport{},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	t.Cleanup(client.CloseIdleConnections)
	return &Client{URL: url, t: t, http: client, Header: http.Header{"Authorization": {"Bearer " + Token}, "Accept": {"application/json"}}}
}

// With returns a client with one header changed, or removed if the value is empty.
func (c *Client) With(header, value string) *Client {
	changed := *c
	changed.Header = c.Header.Clone()
	if changed.Header.Del(header); value != "" {
		changed.Header.Set(header, value)
	}
	return &changed
}

// Pages returns a client that gets pages instead of JSON.
func (c *Client) Pages() *Client { return c.With("Accept", "text/html") }

// Response is a whole answer.
type Response struct {
	Status int
	Header http.Header
	Body   string

	t       testing.TB
	request string
}

// Do sends a request.
func (c *Client) Do(method, path string, body io.Reader) Response {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.URL+path, body)
	if err != nil {
		c.t.Fatal(err)
	}
	request.Header = c.Header.Clone()
	response, err := c.http.Do(request)
	if err != nil {
		c.t.Fatal(err)
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		c.t.Fatal(err)
	}
	if bytes.Contains(content, []byte(Password)) || bytes.Contains(content, []byte(Token)) {
		c.t.Errorf("%s %s shows a secret:\n%s", method, path, content)
	}
	return Response{Status: response.StatusCode, Header: response.Header, Body: string(content), t: c.t, request: method + " " + path}
}

// Get fetches a path.
func (c *Client) Get(path string) Response {
	c.t.Helper()
	return c.Do(http.MethodGet, path, nil)
}

// Post sends a URL-encoded form.
func (c *Client) Post(path string, form url.Values) Response {
	c.t.Helper()
	return c.With("Content-Type", "application/x-www-form-urlencoded").Do(http.MethodPost, path, strings.NewReader(form.Encode()))
}

// PostInBackground sends a form and does not wait for the answer, which a console that is killed never gives.
func (c *Client) PostInBackground(path string, form url.Values) {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodPost, c.URL+path, strings.NewReader(form.Encode()))
	if err != nil {
		c.t.Fatal(err)
	}
	request.Header = c.With("Content-Type", "application/x-www-form-urlencoded").Header
	var sending sync.WaitGroup
	c.t.Cleanup(sending.Wait)
	sending.Go(func() {
		if response, err := c.http.Do(request); err == nil {
			defer response.Body.Close()
			answer, _ := io.ReadAll(response.Body) // only a help in reading a failure
			c.t.Logf("POST %s: status %d: %s", path, response.StatusCode, answer)
		}
	})
}

// Upload sends a multipart form with one file in the field "file".
func (c *Client) Upload(path string, form url.Values, name string, content []byte) Response {
	c.t.Helper()
	return c.UploadAll(path, form, change.Source{Name: name, Content: content})
}

// UploadAll is Upload for any number of files.
func (c *Client) UploadAll(path string, form url.Values, files ...change.Source) Response {
	c.t.Helper()
	var body bytes.Buffer
	var err error
	parts := multipart.NewWriter(&body)
	for _, source := range files {
		file, failure := parts.CreateFormFile("file", source.Name)
		if failure == nil {
			_, failure = file.Write(source.Content)
		}
		err = errors.Join(err, failure)
	}
	for field, values := range form {
		for _, value := range values {
			err = errors.Join(err, parts.WriteField(field, value))
		}
	}
	if err := errors.Join(err, parts.Close()); err != nil {
		c.t.Fatal(err)
	}
	return c.With("Content-Type", parts.FormDataContentType()).Do(http.MethodPost, path, &body)
}

// Want stops the test unless the answer has the status, and holds each of the texts.
func (r Response) Want(status int, texts ...string) Response {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("%s: status %d, want %d\n%s", r.request, r.Status, status, r.Body)
	}
	for _, text := range texts {
		if !strings.Contains(r.Body, text) {
			r.t.Fatalf("%s: the answer lacks %q\n%s", r.request, text, r.Body)
		}
	}
	return r
}

// Decode reads an answer's JSON.
func Decode[T any](r Response) T {
	r.t.Helper()
	var value T
	if err := json.Unmarshal([]byte(r.Body), &value); err != nil {
		r.t.Fatalf("%s: %v\n%s", r.request, err, r.Body)
	}
	return value
}

// Refused stops the test unless the request was refused with the code, and returns that problem.
func (r Response) Refused(code string) verdict.Problem {
	r.t.Helper()
	problems := Decode[verdict.Verdict](r.Want(http.StatusUnprocessableEntity)).Problems
	i := slices.IndexFunc(problems, func(p verdict.Problem) bool { return p.Code == code })
	if i < 0 {
		r.t.Fatalf("%s: no problem has the code %q\n%s", r.request, code, r.Body)
	}
	return problems[i]
}

// Started stops the test unless the request started a job, and returns its number.
func (r Response) Started() int64 {
	r.t.Helper()
	return Decode[jobs.Job](r.Want(http.StatusAccepted)).ID
}

// Job returns a job as it is now.
func (c *Client) Job(id int64) jobs.Job {
	c.t.Helper()
	return Decode[jobs.Job](c.Get(fmt.Sprintf("/jobs/%d", id)).Want(http.StatusOK))
}

// Await waits until a job has ended or waits for the operator, and stops the test unless it is then in the state.
func (c *Client) Await(id int64, want jobs.State) jobs.Job {
	c.t.Helper()
	job := Decode[jobs.Job](c.Get(fmt.Sprintf("/jobs/%d?wait=%s", id, Patience)).Want(http.StatusOK))
	if job.State != want {
		c.t.Fatalf("job %d is %s in phase %q, want %s: %s%s", id, job.State, job.Phase, want, job.Error, job.Progress.Activity)
	}
	return job
}

// Until waits for a job to satisfy a condition, and stops the test if it ends without.
func (c *Client) Until(id int64, what string, holds func(jobs.Job) bool) (job jobs.Job) {
	c.t.Helper()
	Eventually(c.t, what, func() bool {
		if job = c.Job(id); job.State.Ended() && !holds(job) {
			c.t.Fatalf("job %d %s before: %s. %s", id, job.State, what, job.Error)
		}
		return holds(job)
	})
	return job
}

// Ask cancels, pauses, resumes or cuts over a job.
func (c *Client) Ask(id int64, action jobs.Action) {
	c.t.Helper()
	c.Post(fmt.Sprintf("/jobs/%d/%s", id, action), nil).Want(http.StatusOK)
}

// Succeed starts a job and waits for it to succeed.
func (c *Client) Succeed(path string, form url.Values) jobs.Job {
	c.t.Helper()
	return c.Await(c.Post(path, form).Started(), jobs.Succeeded)
}

// Distribute distributes a table, accepting every hazard.
func (c *Client) Distribute(table, key string, shards int) jobs.Job {
	c.t.Helper()
	return c.Succeed("/distributions", url.Values{"table": {table}, "key": {key}, "shards": {fmt.Sprint(shards)}, "accept": {verdict.AcceptAll}})
}

// Change runs a schema change, accepting every hazard.
func (c *Client) Change(sql string) jobs.Job {
	c.t.Helper()
	return c.Succeed("/changes", url.Values{"sql": {sql}, "accept": {verdict.AcceptAll}})
}

// AwaitSizes returns once the console has sampled every node's sizes after a job's end.
func (c *Client) AwaitSizes(after jobs.Job) {
	c.t.Helper()
	Eventually(c.t, "new sizes of every node", func() bool {
		nodes := Decode[status.Overview](c.Get("/").Want(http.StatusOK)).Nodes
		return !slices.ContainsFunc(nodes, func(n status.Node) bool { return n.SizedAt.Before(*after.EndedAt) })
	})
}
