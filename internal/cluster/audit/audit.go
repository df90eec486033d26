// Package audit records what people do apart from jobs, for History to show.
package audit

import (
	"context"
	"fmt"

	"github.com/shardhelm/shardhelm/queries"
)

// Kind says what an event concerns.
type Kind string

// The kinds of event.
const (
	Approval Kind = "approval"
	Session  Kind = "session"
	Account  Kind = "account"
	Token    Kind = "token"
	Gateway  Kind = "gateway"
	Node     Kind = "node"
	Limits   Kind = "limits"
)

// Console stands for a user in the record of what a console did by itself.
const Console = "the console"

// Event is one thing that someone did.
type Event struct {
	Kind    Kind   `json:"kind"`
	By      string `json:"by"`
	Message string `json:"message"`
	// SQL is the statement that a session was running, with passwords masked.
	SQL  string `json:"sql,omitempty"`
	Plan int64  `json:"plan_id,omitempty"`
}

// Record adds an event. A caller that changes the metadata does so in the same transaction.
func Record(ctx context.Context, q *queries.Queries, e Event) error {
	err := q.InsertEvent(ctx, queries.InsertEventParams{CreatedBy: e.By, Kind: string(e.Kind), Message: e.Message, SQL: e.SQL, PlanID: e.Plan})
	if err != nil {
		return fmt.Errorf("record it in the history: %w", err)
	}
	return nil
}
