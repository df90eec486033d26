package status

import (
	"context"
	"encoding/json"
	"time"

	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	historyPerPage = 50
	longestSQL     = 2000
)

// History is a page of the jobs that have ended, newest first.
type History struct {
	Entries []HistoryEntry `json:"history"`
	// Before, if not 0, asks for the next page.
	Before int64 `json:"before,omitempty"`
}

// HistoryEntry is who did what, and when.
type HistoryEntry struct {
	Job   int64      `json:"job"`
	Title string     `json:"title"`
	By    string     `json:"by"`
	At    time.Time  `json:"at"`
	State jobs.State `json:"state"`
	Error string     `json:"error,omitempty"`
	SQL   string     `json:"sql,omitempty"`
	// Requests is what was asked of the job afterwards.
	Requests []jobs.Request `json:"requests"`
	// Cut says that SQL is only the beginning. The job has all of it.
	Cut bool `json:"cut,omitempty"`
}

// History lists the ended jobs whose title, people or SQL hold the search text.
func (s *Reader) History(ctx context.Context, search string, before int64) (History, error) {
	rows, err := s.cluster.Queries.ListHistory(ctx, queries.ListHistoryParams{
		Search: search, Before: before, MaxRows: historyPerPage + 1, MaxSQL: longestSQL,
	})
	history := History{Entries: []HistoryEntry{}}
	if len(rows) > historyPerPage {
		rows, history.Before = rows[:historyPerPage], rows[historyPerPage-1].ID
	}
	for _, row := range rows {
		entry := HistoryEntry{Job: row.ID, Title: row.Title, By: row.CreatedBy, At: row.CreatedAt, State: jobs.State(row.State), Error: row.Error, SQL: row.SQL, Cut: row.Cut}
		if err := json.Unmarshal(row.Requests, &entry.Requests); err != nil {
			return history, err
		}
		history.Entries = append(history.Entries, entry)
	}
	return history, err
}
