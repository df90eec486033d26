package plans

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/lab"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/change"
)

func TestUploadedFilesAreRecordedAsApplyRecordsThem(t *testing.T) {
	l := lab.New(t, rig.Options{})
	file := func(name, sql string) change.Source { return change.Source{Name: name, Content: []byte(sql)} }
	save := func(files ...change.Source) rig.Response {
		return l.UploadAll("/changes/plan", rig.Form("save", "on"), files...).Want(http.StatusOK)
	}
	run := func(plan rig.Response) rig.Response { return l.Run(rig.Decode[rig.SavedPlan](plan)) }
	apply := func(source change.Source) *rig.Command {
		path := filepath.Join(t.TempDir(), source.Name)
		if err := os.WriteFile(path, source.Content, 0o600); err != nil {
			t.Fatal(err)
		}
		return l.CLI("apply", path)
	}

	first := file("1.up.sql", "\ufeffALTER TABLE t ADD a int;\r\n")
	second := file("2.up.sql", "CREATE SCHEMA side; SET search_path = side, public; CREATE TABLE in_side (); ALTER TABLE t ADD b int")
	third := file("3.up.sql", "CREATE TABLE in_public (); UPDATE t SET b = 1; ALTER TABLE t ADD CHECK (b > (a * 0) + n * 0 - 1), ADD CHECK (a IS NOT NULL)")
	undo := file("2.down.sql", "ALTER TABLE t DROP b")
	rig.WantExit(t, apply(first), 0, "Applied 1 file")
	run(save(first)).Refused("already_applied")
	run(save(file(first.Name, "SELECT 1"))).Refused("file_changed")
	save(file("copy.sql", "ALTER TABLE t ADD a int;\n")).Want(http.StatusOK, change.HazardRepeatedFile)
	l.UploadAll("/changes", nil, second, third).Refused("bad_field")

	// The third file fails. The second stays, and is recorded.
	twin := save(second)
	id := run(save(third, undo, first, second).Want(http.StatusOK, "2.down.sql undoes", "already applied 1.up.sql", `"name":"2.up.sql","checksum"`)).Started()
	lab.WantTexts(t, "the job", l.Await(id, jobs.Failed).Error, "3.up.sql")
	l.Get("/history").Want(http.StatusOK, "Apply 2.up.sql and 1 more", "Step 1 of 2 was committed, and stays.")
	run(twin).Want(http.StatusConflict, "already applied 2.up.sql")
	rig.WantExit(t, apply(second), 0, "skipped 1")
	save(undo).Want(http.StatusOK, change.HazardUndoFile)

	l.Owner.Exec("UPDATE t SET a = 1")
	l.Ask(id, jobs.Resume)
	l.Await(id, jobs.Succeeded)
	l.Coordinator.Want("1.up.sql\n2.up.sql\n3.up.sql", "SELECT name FROM shardhelm.applied_files ORDER BY applied_at")
	l.Coordinator.Want("public.in_public\nside.in_side", "SELECT schemaname || '.' || tablename FROM pg_tables WHERE starts_with(tablename, 'in_') ORDER BY 1")
}
