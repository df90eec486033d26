package direct

import (
	"fmt"
	"testing"
	"time"
)

func TestShapesStayBoundedAndKeepTheCostly(t *testing.T) {
	var all Shapes
	costly, prepared := all.Add("costly", nil), all.Add("prepared", nil)
	all.Count(costly, "", time.Hour)
	for i := range 20_000 {
		all.Count(all.Add(fmt.Sprint("SELECT column", i), nil), "a reason", time.Millisecond)
	}
	if all.bytes > shapesBytes+2*entryBytes || len(all.byText) > shapesBytes/entryBytes || all.Find([]byte("prepared")) != nil {
		t.Errorf("%d shapes take %d bytes", len(all.byText), all.bytes)
	}
	all.Count(prepared, "", time.Minute)
	if report := all.Report(); len(report) != mostReported || report[0].SQL != "costly" || report[1].SQL != "prepared" || report[2].Reason != "a reason" {
		t.Errorf("the report has %d statements, and starts with %v", len(report), report[:3])
	}
}
