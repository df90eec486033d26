package change

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// MaxFiles is the most files that one request may have.
const MaxFiles = 200

// selection is the scripts of a request that are to run.
type selection struct {
	files
	// skipped says why each other file is left out.
	skipped []string
	// hazards are those of the files as such, apart from what their statements do.
	hazards []verdict.Hazard
}

// choose parses a request's scripts. Of several files it skips what "shardhelm apply" would, and orders the rest as that does.
func (s *Service) choose(ctx context.Context, request Request) (chosen selection, err error) {
	if err := checkSources(request); err != nil {
		return chosen, err
	}
	several := len(request.Scripts) > 1
	for _, source := range chosen.order(request.Scripts) {
		f, err := parseFile(source, request.Strict, request.Client != nil)
		if err == nil && request.Record {
			err = refuseApplied(ctx, s.cluster.Queries, f)
		}
		if refusal, ok := errors.AsType[*verdict.RefusedError](err); ok && several && refusal.Problems[0].Code == codeAlreadyApplied {
			chosen.skipped = append(chosen.skipped, refusal.Error())
			continue
		}
		if err == nil && request.Strict {
			err = s.checkStrictly(ctx, f, request.Record, &chosen)
		}
		if err != nil {
			return chosen, err
		}
		chosen.files = append(chosen.files, f)
	}
	switch {
	case len(chosen.files) == 0:
		err = verdict.Problemf(codeAlreadyApplied, "No file is left to run. %s", strings.Join(chosen.skipped, " ")).Err()
	case chosen.files[0].Name == "" && strings.TrimSpace(chosen.files[0].script.Text) == "":
		err = verdict.Problemf("empty", "Type some SQL, or choose a file.").At(scriptField).Err()
	case request.Saved:
		err = s.checkSaved(ctx, request, chosen.files)
	}
	return chosen, err
}

func checkSources(request Request) error {
	if len(request.Scripts) > MaxFiles {
		return fmt.Errorf("%w: one upload may have %d files", verdict.ErrTooLarge, MaxFiles)
	}
	if request.Bytes() > script.MaxBytes {
		return errTooLarge
	}
	names := map[string]bool{}
	for _, source := range request.Scripts {
		switch {
		case request.Record && source.Name == "":
			return verdict.Problemf("bad_field", "Only an uploaded file can be recorded as applied.").At("file").Err()
		case len(source.Name) > maxNameBytes:
			return verdict.Problemf("bad_field", "A file's name may have %d bytes.", maxNameBytes).At("file").Err()
		case names[source.Name]:
			return verdict.Problemf("bad_field", "Two files are called %s, and files are recorded by name.", source.Name).At("file").Err()
		}
		names[source.Name] = true
	}
	return nil
}

func (chosen *selection) order(sources []Source) (ordered []Source) {
	if len(sources) == 1 {
		return sources
	}
	var names []string
	for _, source := range sources {
		if names = append(names, source.Name); undoesMigration(source.Name) {
			chosen.skipped = append(chosen.skipped, source.Name+" undoes a migration.")
		}
	}
	for _, name := range InOrder(slices.Sorted(slices.Values(names))) {
		ordered = append(ordered, sources[slices.Index(names, name)])
	}
	return ordered
}

// checkStrictly looks for the mistakes that people make when they pick files, or copy SQL from a page.
func (s *Service) checkStrictly(ctx context.Context, f file, record bool, chosen *selection) error {
	warn := func(code, format string, args ...any) {
		chosen.hazards = append(chosen.hazards, verdict.Hazard{Code: code, Message: fmt.Sprintf(format, args...)})
	}
	if script.HasMask(f.script.Text) {
		return verdict.Problemf("masked_password", "%sA password is %s, which is how pages hide it. Put the password itself there.", f.label, script.Mask).At(scriptField).Err()
	}
	if f.Name == "" {
		return nil
	}
	if undoesMigration(f.Name) {
		warn(HazardUndoFile, "%s undoes a migration, and \"shardhelm apply\" would skip it. The file that it undoes stays recorded as applied.", f.Name)
	}
	applied, err := s.cluster.Queries.FindAppliedContent(ctx, f.Checksum)
	switch {
	case err != nil && !pgerr.IsNoRows(err):
		return fmt.Errorf("look up the content of %s: %w", f.Name, err)
	case err == nil && f.script.Len() > 0:
		warn(HazardRepeatedFile, "%s has the same content as %s, which job %d has applied.", f.Name, applied.Name, applied.JobID)
	}
	if record && NeedsFolder(f.Name) {
		return verdict.Problemf("bad_field", "A file called %s is recorded with its folder, which an upload loses. Give its name as FOLDER/%[1]s.", f.Name).At("name").Err()
	}
	return nil
}

func (chosen selection) buildPlan(ctx context.Context, c *cluster.Cluster, request Request) (*draft, error) {
	d, err := buildPlan(ctx, c, chosen.files, origin{strict: request.Strict, client: request.Client})
	if err == nil {
		d.Hazards = append(append([]verdict.Hazard{}, chosen.hazards...), d.Hazards...)
	}
	return d, err
}

// checkSaved refuses, in a plan that is to be saved, what a request in one call may do without being shown.
func (s *Service) checkSaved(ctx context.Context, request Request, all files) error {
	if all.statements() == 0 {
		return verdict.Problemf("empty", "There is no statement to run.").At(scriptField).Err()
	}
	for _, f := range all {
		if !request.Record {
			break
		}
		if id, err := s.findStopped(ctx, f); err != nil {
			return err
		} else if id != 0 {
			return verdict.Problemf("partly_applied", "Job %d committed a part of %s, and then stopped. Resume that job.", id, f.Name).Err()
		}
	}
	return nil
}
