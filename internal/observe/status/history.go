package status

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster/audit"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	historyPerPage = 50
	longestSQL     = 2000
)

// History is a page of the jobs that have ended and a page of the other events, each newest first.
type History struct {
	Entries []HistoryEntry `json:"history"`
	Events  []HistoryEvent `json:"events"`
	// HistoryCursor asks for the next page of each list that has one.
	HistoryCursor
}

// HistoryCursor holds the numbers below which the jobs and the events of a page lie. Each is 0 for the newest.
type HistoryCursor struct {
	Before      int64 `json:"before,omitempty"`
	BeforeEvent int64 `json:"before_event,omitempty"`
}

// HistoryEntry is one job: who started it and when, and what came of it.
type HistoryEntry struct {
	Job   int64      `json:"job"`
	Title string     `json:"title"`
	By    string     `json:"by"`
	At    time.Time  `json:"at"`
	State jobs.State `json:"state"`
	Error string     `json:"error,omitempty"`
	jobs.Excerpt
	// Requests is what was asked of the job afterwards.
	Requests []jobs.Request `json:"requests"`
	// Stayed says what remains of a job that failed or was canceled, if anything does.
	Stayed     string `json:"stayed,omitempty"`
	Remark     string `json:"remark,omitempty"`
	Plan       int64  `json:"plan_id,omitempty"`
	ApprovedBy string `json:"approved_by,omitempty"`
}

// HistoryEvent is something that was done apart from jobs.
type HistoryEvent struct {
	ID int64     `json:"id"`
	At time.Time `json:"at"`
	audit.Event
}

// History lists the ended jobs and the events. With a search text, it lists those whose title, people or SQL hold the text,
// and includes jobs that have not ended.
func (s *Reader) History(ctx context.Context, search string, from HistoryCursor) (history History, err error) {
	if history.Entries, err = s.historyEntries(ctx, search, from.Before); err != nil {
		return history, fmt.Errorf("list the jobs: %w", err)
	}
	if history.Events, err = s.historyEvents(ctx, search, from.BeforeEvent); err != nil {
		return history, fmt.Errorf("list the events: %w", err)
	}
	if len(history.Entries) > historyPerPage {
		history.Entries, history.Before = history.Entries[:historyPerPage], history.Entries[historyPerPage-1].Job
	}
	if len(history.Events) > historyPerPage {
		history.Events, history.BeforeEvent = history.Events[:historyPerPage], history.Events[historyPerPage-1].ID
	}
	return history, nil
}

func (s *Reader) historyEntries(ctx context.Context, search string, before int64) ([]HistoryEntry, error) {
	rows, err := s.cluster.Queries.ListHistory(ctx, queries.ListHistoryParams{Search: search, Before: before, MaxRows: historyPerPage + 1, MaxSQL: longestSQL + 1})
	entries := make([]HistoryEntry, len(rows))
	for i, row := range rows {
		entry := HistoryEntry{
			Job: row.ID, Title: row.Title, By: row.CreatedBy, At: row.CreatedAt, State: jobs.State(row.State), Error: row.Error,
			Excerpt: jobs.NewExcerpt(row.SQL, longestSQL), Plan: row.PlanID, ApprovedBy: row.ApprovedBy,
		}
		if err := json.Unmarshal(row.Requests, &entry.Requests); err != nil {
			return nil, err
		}
		if entry.State == jobs.Failed || entry.State == jobs.Canceled {
			entry.Stayed = row.Stayed + stayedSteps(row.CommittedSteps, row.Steps)
		}
		entry.Remark = jobs.Remark(entry.State, entry.Requests)
		entries[i] = entry
	}
	return entries, err
}

// stayedSteps relies on steps being committed in order.
func stayedSteps(committed, steps int32) string {
	switch committed {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("Step 1 of %d was committed, and stays.", steps)
	}
	return fmt.Sprintf("Steps 1 to %d of %d were committed, and stay.", committed, steps)
}

func (s *Reader) historyEvents(ctx context.Context, search string, before int64) ([]HistoryEvent, error) {
	rows, err := s.cluster.Queries.ListEvents(ctx, queries.ListEventsParams{Search: search, Before: before, MaxRows: historyPerPage + 1})
	events := make([]HistoryEvent, len(rows))
	for i, row := range rows {
		events[i] = HistoryEvent{ID: row.ID, At: row.CreatedAt, Event: audit.Event{
			Kind: audit.Kind(row.Kind), By: row.CreatedBy, Message: row.Message, SQL: row.SQL, Plan: row.PlanID,
		}}
	}
	return events, err
}

// HistoryItem is a job or an event.
type HistoryItem struct {
	Entry *HistoryEntry
	Event *HistoryEvent
}

// Merged returns one page of jobs and events together, newest first. It also returns the cursor of the next such page, or nil if
// there is none. Its argument is the cursor with which the history was read.
func (h History) Merged(from HistoryCursor) (items []HistoryItem, next *HistoryCursor) {
	entries, events := h.Entries, h.Events
	for len(items) < historyPerPage && len(entries)+len(events) > 0 {
		if len(events) == 0 || len(entries) > 0 && entries[0].At.After(events[0].At) {
			items, from.Before, entries = append(items, HistoryItem{Entry: &entries[0]}), entries[0].Job, entries[1:]
		} else {
			items, from.BeforeEvent, events = append(items, HistoryItem{Event: &events[0]}), events[0].ID, events[1:]
		}
	}
	if len(entries)+len(events) == 0 && h.HistoryCursor == (HistoryCursor{}) {
		return items, nil
	}
	return items, &from
}
