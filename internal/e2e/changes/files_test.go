package changes

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/shardhelm/shardhelm/internal/e2e/lab"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/change"
)

// savedOnWindows returns a text as Notepad's "Unicode" saves it.
func savedOnWindows(text string) string {
	var file []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"))) {
		file = append(file, byte(unit), byte(unit>>8))
	}
	return string(file)
}

func TestApplyRunsEachFileOnce(t *testing.T) {
	l := lab.New(t, rig.Options{})
	dir := t.TempDir()
	args := []string{"apply"}
	write := func(name, content string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	const second = "-- migrate:up\nALTER TYPE e ADD VALUE 'é'\n-- migrate:down\nDROP TABLE t;\n"
	for _, file := range [][2]string{
		{"1.sql", "-- +goose Up\nCREATE TYPE e AS ENUM ('a');\nALTER TABLE t ADD s e;\n-- +goose Down\nDROP TABLE t;\n"},
		{"2.sql", savedOnWindows(second)},
		{"3.down.sql", "DROP TABLE t"},
		{"3.up.sql", "\uFEFF\\restrict k3y\r\nSET lock_timeout = 0;\r\nSELECT pg_catalog.set_config('search_path', '', false);\r\nUPDATE public.t SET s = 'é';\r\n\\unrestrict k3y\r\n"},
		{"4.sql", "-- only a comment"},
	} {
		args = append(args, write(file[0], file[1]))
	}
	rig.WantExit(t, l.CLI(append(args, "--dry-run")...), 0, "On 4 placements of public.t", "4 files to apply")
	rig.WantExit(t, l.CLI(append(args, write("later.sql", "CREATE UNIQUE INDEX ON t (n)"), "--dry-run")...), 1, "later.sql: the plan has problems")
	l.Compare("a dry run")
	rig.WantExit(t, l.CLI(args...), 0, "Applied 4 files, skipped 1")
	l.Twin.Exec("CREATE TYPE e AS ENUM ('a', 'é'); ALTER TABLE t ADD s e; UPDATE t SET s = 'é'")
	l.Compare("four files")

	write("2.sql", second)
	const steps = "UPDATE t SET n = n + 1; COMMIT; ALTER TABLE t ADD CHECK (n > 2)"
	args = append(args, write("5.sql", steps))
	rig.WantExit(t, l.CLI(args...), 1, "--accept not_atomic")
	args = append(args, "--accept", change.HazardNotAtomic)
	rig.WantExit(t, l.CLI(args...), 1, "5.sql", "Step 1 is committed")
	l.Prepare("DELETE FROM t WHERE id = 1")
	rig.WantExit(t, l.CLI(args...), 0, "Applied 1 file, skipped 5")
	l.Twin.Exec(steps)
	l.Compare("a file that stopped half way")

	write("1.sql", "SELECT 1")
	rig.WantExit(t, l.CLI(append(args, write("6.sql", "DROP TABLE t"))...), 1, "1.sql has changed")
	l.Upload("/changes", url.Values{"record": {"on"}}, "1.sql", []byte("SELECT 1")).Refused("file_changed")
	l.Upload("/changes", url.Values{"record": {"on"}}, "2.sql", []byte(second)).Refused("already_applied")
	if applied := rig.Decode[change.History](l.Get("/migrations")).Migrations; len(applied) != 5 || applied[4].Name != "5.sql" {
		t.Errorf("got %+v", applied)
	}
	l.Pages().Get("/migrations").Want(http.StatusOK, "3.up.sql")

	l.Await(l.Upload("/changes", nil, "once.sql", []byte(savedOnWindows("ALTER TABLE t ADD c text DEFAULT 'a\nb'"))).Started(), jobs.Succeeded)
	l.Twin.Exec("ALTER TABLE t ADD c text DEFAULT 'a\nb'")
	l.Compare("an upload")
}
