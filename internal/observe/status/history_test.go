package status

import (
	"slices"
	"testing"
	"time"
)

func TestMergedPagesHoldEverythingOnceAndInOrder(t *testing.T) {
	// Each moment has a job or an event, numbered after it. There are long runs of each.
	const moments = 400
	isJob := func(moment int64) bool { return moment%7 == 0 || moment > 150 && moment < 280 }
	read := func(from HistoryCursor) (h History) {
		for moment := int64(moments); moment > 0; moment-- {
			switch at := time.Unix(moment, 0); {
			case isJob(moment) && from.Before != 0 && moment >= from.Before, !isJob(moment) && from.BeforeEvent != 0 && moment >= from.BeforeEvent:
			case isJob(moment) && len(h.Entries) == historyPerPage:
				h.Before = h.Entries[historyPerPage-1].Job
			case isJob(moment):
				h.Entries = append(h.Entries, HistoryEntry{Job: moment, At: at})
			case len(h.Events) == historyPerPage:
				h.BeforeEvent = h.Events[historyPerPage-1].ID
			default:
				h.Events = append(h.Events, HistoryEvent{ID: moment, At: at})
			}
		}
		return h
	}
	var got, want []int64
	for from := new(HistoryCursor); from != nil; {
		var items []HistoryItem
		items, from = read(*from).Merged(*from)
		for _, item := range items {
			if item.Entry != nil {
				got = append(got, item.Entry.Job)
			} else {
				got = append(got, item.Event.ID)
			}
		}
	}
	for moment := range int64(moments) {
		want = append(want, moments-moment)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
