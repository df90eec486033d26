package handlers

import (
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/views"
)

// Form reads a request's fields. A field that is missing or empty has its
// default; one that cannot be read adds a problem, which err reports.
type Form struct {
	values   url.Values
	uploads  map[string][]*multipart.FileHeader
	problems []verdict.Problem
	// read lists the fields that have been read as text.
	read []string
	// saves says that the form's plan is to be saved.
	saves bool
}

// WithForm returns a handler that reads the request's form and passes it to next.
func WithForm(next func(http.ResponseWriter, *http.Request, *Form) error) Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		f, err := readForm(r)
		if err != nil {
			return err
		}
		return next(w, r, f)
	}
}

// readForm reads the query string and the body, URL-encoded or multipart.
func readForm(r *http.Request) (*Form, error) {
	kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // a bad one is refused below
	err := r.ParseForm()
	switch {
	case err != nil:
	case kind == "multipart/form-data":
		err = r.ParseMultipartForm(1 << 30) //nolint:gosec // the route limits the body, so it can all stay in memory
	case kind != "application/x-www-form-urlencoded" && r.ContentLength != 0:
		return nil, &statusError{http.StatusUnsupportedMediaType, "Send the fields as a form, URL-encoded or multipart."}
	}
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return nil, err
	}
	if err != nil {
		// The parser's error quotes the field, which may hold a password.
		return nil, &statusError{http.StatusBadRequest, `The form is malformed. In a URL-encoded one, "%" and ";" must be escaped.`}
	}
	f := &Form{values: r.Form}
	if r.MultipartForm != nil {
		f.uploads = r.MultipartForm.File
	}
	return f, nil
}

// view returns the form as a page shows it.
func (f *Form) view() views.Form { return views.Form{Values: f.values, Problems: f.problems} }

// prefilled returns a page's form as the query string fills it in.
func prefilled(r *http.Request) views.Form { return views.Form{Values: r.URL.Query()} }

// readValues returns the fields that have been read as text, except some. Any other field could hold anything, even a password.
func (f *Form) readValues(except ...string) url.Values {
	values := url.Values{}
	for field, sent := range f.values {
		if slices.Contains(f.read, field) && !slices.Contains(except, field) {
			values[field] = sent
		}
	}
	return values
}

// rename gives a field that has been read the name that it has on the form's page.
func (f *Form) rename(field, onPage string) {
	f.values[onPage], f.read = f.values[field], append(f.read, onPage)
	delete(f.values, field)
}

// err returns a refusal that names each field that could not be read.
func (f *Form) err() error { return verdict.Refuse(f.problems...) }

func (f *Form) reject(field, format string, args ...any) {
	f.problems = append(f.problems, verdict.Problemf("bad_field", format, args...).At(field))
}

// raw returns a field exactly as it was sent.
func (f *Form) raw(field string) string { return f.values.Get(field) }

// list returns each value of a field that may repeat, without the space around it.
func (f *Form) list(field string) []string {
	f.read = append(f.read, field)
	var values []string
	for _, value := range f.values[field] {
		if !utf8.ValidString(value) || strings.ContainsRune(value, 0) {
			f.reject(field, "The field %s is not valid text.", field)
			return nil
		}
		values = append(values, strings.TrimSpace(value))
	}
	return values
}

// text returns a field without the space around it.
func (f *Form) text(field string) string {
	values := f.list(field)
	if len(values) == 0 {
		return ""
	}
	if len(slices.Compact(values)) > 1 {
		f.reject(field, "The field %s may be given only once.", field)
	}
	return values[0]
}

// choice returns one of the choices, of which the first is the default.
func (f *Form) choice(field string, choices ...string) string {
	value := f.text(field)
	if slices.Contains(choices, value) {
		return value
	}
	if value != "" {
		f.reject(field, "The field %s must be %s.", field, strings.Join(choices, " or "))
	}
	return choices[0]
}

// onOff reads "on" or "off".
func (f *Form) onOff(field string, fallback bool) bool {
	if fallback {
		return f.choice(field, "on", "off") == "on"
	}
	return f.choice(field, "off", "on") == "on"
}

// integer reads a whole number within bounds.
func (f *Form) integer(field string, fallback, least, most int) int {
	value := f.text(field)
	if value == "" {
		return fallback
	}
	n, err := strconv.Atoi(value)
	if err != nil || n < least || n > most {
		f.reject(field, "The field %s must be a whole number from %d to %d.", field, least, most)
		return fallback
	}
	return n
}

// duration reads a length of time, such as 500ms, within bounds.
func (f *Form) duration(field string, fallback, least, most time.Duration) time.Duration {
	value := f.text(field)
	if value == "" {
		return fallback
	}
	d, err := time.ParseDuration(value)
	if err != nil || d < least || d > most {
		f.reject(field, "The field %s must be a time with its unit, such as 500ms, 30s or 5m, from %s to %s.", field, least, most)
		return fallback
	}
	return d
}

// The limits of the fields lock_timeout and retry_for. Only a schema change may ask for a long lock timeout.
const (
	maxLockTimeout       = 10 * time.Second
	maxChangeLockTimeout = time.Hour
	maxRetryFor          = 24 * time.Hour
)

// lockPolicy reads the fields lock_timeout and retry_for.
func (f *Form) lockPolicy(fallback lockwait.Policy, maxTimeout time.Duration) lockwait.Policy {
	return lockwait.Policy{
		Timeout:  f.duration("lock_timeout", fallback.Timeout, time.Millisecond, maxTimeout),
		RetryFor: f.duration("retry_for", fallback.RetryFor, 0, maxRetryFor),
	}
}

// tables reads each value of a field as a table's name.
func (f *Form) tables(field string) []sqltext.Name {
	var names []sqltext.Name
	for _, text := range f.list(field) {
		names = append(names, f.tableName(field, text))
	}
	return names
}

// tableName reads one value of a field as a table's name.
func (f *Form) tableName(field, text string) sqltext.Name {
	name, err := sqltext.ParseName(text)
	if err != nil {
		f.reject(field, "Cannot read the table's name: %s.", err)
	}
	return name
}

// upload is a file that came with a form.
type upload struct {
	name    string
	content []byte
}

// files returns a field's files in the order sent. A browser's empty file input gives none.
func (f *Form) files(field string) ([]upload, error) {
	var files []upload
	for _, header := range f.uploads[field] {
		file, err := header.Open()
		if err != nil {
			return nil, err
		}
		content, err := io.ReadAll(file)
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
		files = append(files, upload{name: header.Filename, content: content})
	}
	return files, nil
}
