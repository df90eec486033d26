package queries_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/queries"
)

func TestMain(m *testing.M) { rig.Main(m) }

func set(value string) queries.Call {
	return queries.Do((*queries.Queries).SetLocal, queries.SetLocalParams{Name: "work_mem", Value: value})
}

func TestTogetherAnswersEachCallInOrder(t *testing.T) {
	q := queries.New(rig.NewDatabase(t).Conn())
	var before, after []string
	err := q.Together(t.Context(),
		set("1MB"),
		queries.Into(&before, (*queries.Queries).SwapSettings, queries.SwapSettingsParams{Names: []string{"work_mem"}, Settings: []string{"2MB"}}),
		queries.Into(&after, (*queries.Queries).ReadSettings, []string{"work_mem"}),
	)
	// The settings are local, so they reach the next call only in one transaction.
	if got := slices.Concat(before, after); err != nil || !slices.Equal(got, []string{"1MB", "2MB"}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestTogetherReturnsTheFirstErrorAndLeavesTheConnectionFit(t *testing.T) {
	q := queries.New(rig.NewDatabase(t).Conn())
	var found queries.FindRelationRow
	missing := queries.Into(&found, (*queries.Queries).FindRelation, queries.FindRelationParams{Schema: "public", Name: "missing"})
	if err := q.Together(t.Context(), set("lots"), missing); !pgerr.HasCode(err, pgerrcode.InvalidParameterValue) {
		t.Errorf("a bad setting gave %v", err)
	}
	if err := q.Together(t.Context(), missing, set("1MB")); !errors.Is(err, pgx.ErrNoRows) {
		t.Errorf("a missing row gave %v", err)
	}
	if err := q.Together(t.Context(), func(context.Context, *queries.Queries) error { return nil }); err == nil {
		t.Error("a call without a query was taken")
	}
	if err := q.Together(t.Context(), set("1MB")); err != nil {
		t.Errorf("afterwards, a good call gave %v", err)
	}
}
