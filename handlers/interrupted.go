package handlers

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/shardhelm/shardhelm/views"
)

// keptFormBytes bounds the form that is kept while its user signs in again, since anyone can send one.
const keptFormBytes = 512 << 10

// interrupted returns the fields of the sign-in form that takes a request's place: where to go afterwards, and what was typed.
// A form that asks for a plan is sent again, since that changes nothing. Any other is only filled in again.
func interrupted(w http.ResponseWriter, r *http.Request) url.Values {
	if r.Method != http.MethodPost {
		return url.Values{"next": {r.URL.RequestURI()}}
	}
	back := cmp.Or(refererPath(r), "/")
	r.Body = http.MaxBytesReader(w, r.Body, keptFormBytes)
	f, err := readForm(r)
	if err == nil {
		_, err = readFiles(r, f)
	}
	if err != nil {
		return url.Values{"next": {back}, views.TooLargeField: {"on"}}
	}
	typed := f.values
	typed.Del("password")
	typed.Del("current")
	if typed.Has("url") {
		typed.Set("url", withoutPassword(typed.Get("url")))
	} else if asksForPlan(r.URL.EscapedPath()) {
		values := url.Values{"next": {back}, views.ResendField: {r.URL.EscapedPath()}}
		for field, sent := range typed {
			values[views.TypedPrefix+field] = sent
		}
		return values
	}
	page, _ := url.Parse(back) // localPath has parsed it
	query := page.Query()
	maps.Copy(query, typed)
	page.RawQuery = query.Encode()
	return url.Values{"next": {page.String()}}
}

func asksForPlan(path string) bool {
	parsed, err := url.Parse(localPath(path, ""))
	return err == nil && strings.HasSuffix(parsed.Path, "/plan")
}

// resume takes a user who has just signed in to where they were going.
func (c *Console) resume(w http.ResponseWriter, r *http.Request, f *Form, secret string) error {
	path := f.raw(views.ResendField)
	if !asksForPlan(path) {
		return redirect(w, r, localPath(f.text("next"), "/"))
	}
	typed := url.Values{}
	for name, sent := range f.values {
		if field, kept := strings.CutPrefix(name, views.TypedPrefix); kept {
			typed[field] = sent
		}
	}
	// Without this request's route in its context, the router starts afresh.
	ctx := context.WithValue(r.Context(), chi.RouteCtxKey, nil)
	again, err := http.NewRequestWithContext(ctx, http.MethodPost, path, strings.NewReader(typed.Encode())) //nolint:gosec // it goes to our own router, not over a network
	if err != nil {
		return err
	}
	again.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	again.Header.Set("Cookie", c.cookieName(signInCookie)+"="+secret)
	chi.RouteContext(r.Context()).Routes.(http.Handler).ServeHTTP(w, again) //nolint:forcetypeassert // the router serves requests
	return nil
}
