package lockwait

import "testing"

func TestModes(t *testing.T) {
	previous := NoLock
	for _, tt := range []struct{ catalog, sql, blocks string }{
		{"AccessShareLock", "ACCESS SHARE", "only other schema changes"},
		{"RowShareLock", "ROW SHARE", "only other schema changes"},
		{"RowExclusiveLock", "ROW EXCLUSIVE", "only writes to the same rows"},
		{"ShareUpdateExclusiveLock", "SHARE UPDATE EXCLUSIVE", "only vacuum and other schema changes"},
		{"ShareLock", "SHARE", "writes"},
		{"ShareRowExclusiveLock", "SHARE ROW EXCLUSIVE", "writes"},
		{"ExclusiveLock", "EXCLUSIVE", "writes"},
		{"AccessExclusiveLock", "ACCESS EXCLUSIVE", "reads and writes"},
	} {
		mode := ParseMode(tt.catalog)
		sql := Lock{Table: "public.t", Mode: mode}.SQL()
		if mode <= previous || sql != "LOCK TABLE ONLY public.t IN "+tt.sql+" MODE" || mode.Blocks() != tt.blocks {
			t.Errorf("%s: got level %d, %q, which blocks %q", tt.catalog, mode, sql, mode.Blocks())
		}
		previous = mode
	}
	if mode := ParseMode("SIReadLock"); mode != NoLock {
		t.Errorf("a predicate lock was read as %s", mode)
	}
}
