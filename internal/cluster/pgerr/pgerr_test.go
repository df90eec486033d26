package pgerr

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

func TestDescribe(t *testing.T) {
	duplicate := &pgconn.PgError{Severity: "ERROR", Code: "23505", Message: "duplicate key", Detail: "Key (id)=(1) exists.", Hint: "Remove it."}
	const described = "duplicate key (23505). Key (id)=(1) exists. Remove it"
	for _, tt := range []struct {
		err  error
		want string
	}{
		{errors.New("two\n\tlines"), "two lines"},
		{duplicate, described},
		{fmt.Errorf("copy: %w", duplicate), "copy: " + described},
		{&NodeError{Node: "w1", Err: ErrUnresponsive}, "w1: it does not answer"},
		{fmt.Errorf("clean up: %w", &NodeError{Node: "w1", Place: "shard 3 of t", Err: duplicate}), "clean up: w1, shard 3 of t: " + described},
	} {
		if got := Describe(tt.err); got != tt.want {
			t.Errorf("got %q, want %q", got, tt.want)
		}
	}
}

func TestClassification(t *testing.T) {
	state := func(code string) error { return &pgconn.PgError{Code: code} }
	for _, tt := range []struct {
		err                           error
		code                          string
		unreachable, badValue, noRows bool
	}{
		{err: state("08006"), code: "08006", unreachable: true},
		{err: state("08P01"), code: "08P01"},
		{err: state("57P01"), code: "57P01", unreachable: true},
		{err: state("53300"), code: "53300", unreachable: true},
		{err: state("57014"), code: "57014"},
		{err: state("22021"), code: "22021", badValue: true},
		{err: state("54000"), code: "54000", badValue: true},
		{err: io.ErrUnexpectedEOF, unreachable: true},
		{err: ErrUnresponsive, unreachable: true},
		{err: context.DeadlineExceeded, unreachable: true},
		{err: context.Canceled},
		{err: pgx.ErrNoRows, noRows: true},
	} {
		err := fmt.Errorf("wrapped: %w", &NodeError{Node: "w1", Err: tt.err})
		if Code(err) != tt.code || IsUnreachable(err) != tt.unreachable || IsBadValue(err) != tt.badValue || IsNoRows(err) != tt.noRows {
			t.Errorf("%v: code %q, unreachable %t, bad value %t, no rows %t", err, Code(err), IsUnreachable(err), IsBadValue(err), IsNoRows(err))
		}
	}
}
