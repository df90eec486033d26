package topology

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/shardhelm/shardhelm/queries"
)

// Path is the way that a statement takes through a gateway.
type Path string

// The paths.
const (
	DirectPath Path = "direct"
	RoutedPath Path = "routed"
)

// Statement is what the statements of one shape have cost on one path.
type Statement struct {
	// SQL has a question mark for each constant.
	SQL  string `json:"sql"`
	Path Path   `json:"path"`
	// Reason says why they were routed.
	Reason      string  `json:"reason"`
	Calls       int64   `json:"calls"`
	TotalMillis float64 `json:"total_ms"`
}

// NewStatement returns a statement that is direct if there is no reason.
func NewStatement(sql, reason string, calls int64, total time.Duration) Statement {
	s := Statement{SQL: sql, Path: RoutedPath, Reason: reason, Calls: calls, TotalMillis: float64(total) / float64(time.Millisecond)}
	if reason == "" {
		s.Path = DirectPath
	}
	return s
}

// Costliest adds up the statements that read the same, and returns at most so many, by total time.
func Costliest(statements []Statement, most int) []Statement {
	sums, places := []Statement{}, map[[2]string]int{}
	for _, s := range statements {
		key := [2]string{s.SQL, s.Reason}
		if i, seen := places[key]; seen {
			sums[i].Calls, sums[i].TotalMillis = sums[i].Calls+s.Calls, sums[i].TotalMillis+s.TotalMillis
		} else {
			places[key], sums = len(sums), append(sums, s)
		}
	}
	slices.SortFunc(sums, func(a, b Statement) int {
		return cmp.Or(cmp.Compare(b.TotalMillis, a.TotalMillis), cmp.Compare(a.SQL, b.SQL))
	})
	return sums[:min(most, len(sums))]
}

// LoadStatements reads what the running gateways have reported, and returns the costliest of them all.
func LoadStatements(ctx context.Context, q *queries.Queries, most int) ([]Statement, error) {
	reports, err := q.ListGatewayStatements(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the gateways' statements: %w", err)
	}
	var all []Statement
	for _, report := range reports {
		var statements []Statement
		if err := json.Unmarshal(report, &statements); err != nil {
			return nil, fmt.Errorf("read a gateway's statements: %w", err)
		}
		all = append(all, statements...)
	}
	return Costliest(all, most), nil
}
