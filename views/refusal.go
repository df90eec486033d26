package views

import (
	"cmp"
	"context"
	"net/http"

	"github.com/shardhelm/shardhelm/internal/verdict"
)

// Refusal says that a page answers a post which did not succeed.
type Refusal struct {
	Problems []verdict.Problem
	// InDoubt says that the console failed, so that the request may have had an effect.
	InDoubt bool
}

type refusalKey struct{}

// WithRefusal returns a context in which every page opens with the refusal.
func WithRefusal(ctx context.Context, refusal Refusal) context.Context {
	return context.WithValue(ctx, refusalKey{}, refusal)
}

func refusalOf(ctx context.Context) (Refusal, bool) {
	refusal, refused := ctx.Value(refusalKey{}).(Refusal)
	return refusal, refused
}

var failureTitles = map[int]string{
	http.StatusForbidden:             "Not allowed",
	http.StatusNotFound:              "Not found",
	http.StatusRequestEntityTooLarge: "Too large",
	http.StatusTooManyRequests:       "Too many attempts",
	http.StatusInternalServerError:   "Something went wrong",
	http.StatusServiceUnavailable:    "A server does not answer",
}

func failureTitle(status int) string { return cmp.Or(failureTitles[status], "Refused") }
