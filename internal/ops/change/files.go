package change

import (
	"errors"
	"fmt"
	"strings"

	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// maxTitleBytes bounds the SQL or the name in a job's title.
const maxTitleBytes = 100

// file is one script of a job. Each has its own steps and its own settings, as if it were a job by itself.
type file struct {
	storedFile
	script script.Script
	// label goes before each message about the file. It may be empty.
	label string
}

// files are in the order in which they run.
type files []file

func parseFile(source Source, strict, isQuery bool) (file, error) {
	parse := script.Parse
	if isQuery {
		parse = script.ParseQuery
	}
	parsed, err := parse(source.Content)
	f := file{storedFile: storedFile{Text: storedText(parsed.Text), Name: source.Name, Checksum: script.Checksum(parsed.Text)}, script: parsed}
	if strict && source.Name != "" {
		f.label = source.Name + ": "
	}
	bad, unreadable := errors.AsType[*script.Error](err)
	switch {
	case unreadable && bad.Code == script.CodeTooLarge:
		err = errTooLarge
	case unreadable:
		err = verdict.Problemf(bad.Code, "%s%s", f.label, bad).At(scriptField).Err()
	}
	return f, err
}

var errTooLarge = fmt.Errorf("%w: a script, or the files of one upload together, may have 10 MB; split it, and load bulk data with psql", verdict.ErrTooLarge)

// files parses the job's scripts again.
func (sp spec) files() (all files, err error) {
	for _, stored := range append([]storedFile{sp.storedFile}, sp.Further...) {
		f, err := parseFile(Source{Name: stored.Name, Content: []byte(stored.Text)}, sp.Strict, sp.Client != nil)
		if err != nil {
			return nil, fmt.Errorf("parse the stored script: %w", err)
		}
		f.storedFile = stored
		all = append(all, f)
	}
	return all, nil
}

func (all files) bytes() (n int) {
	for _, f := range all {
		n += len(f.Text)
	}
	return n
}

// statements counts the statements of all the files.
func (all files) statements() (n int) {
	for _, f := range all {
		n += f.script.Len()
	}
	return n
}

func (all files) title() string {
	switch first := all[0]; {
	case first.Name != "":
		return filesTitle(first.Name, len(all))
	case first.script.Len() == 0:
		return "An empty script"
	default:
		return strings.Join(strings.Fields(summary(first.script, 0, first.script.Len(), maxTitleBytes)), " ")
	}
}

// title is the title of scripts that were refused before they were parsed.
func title(sources []Source) string {
	if len(sources) > 0 && sources[0].Name != "" {
		return filesTitle(sources[0].Name, len(sources))
	}
	return "Schema change"
}

func filesTitle(first string, files int) string {
	if files > 1 {
		return fmt.Sprintf("Apply %s and %d more", excerpt(first, maxTitleBytes), files-1)
	}
	return "Apply " + excerpt(first, maxTitleBytes)
}

// shownSQL returns the files' whole text with passwords masked. It is never empty.
func (all files) shownSQL() string {
	parts := make([]string, len(all))
	for i, f := range all {
		parts[i] = shownFile(f.Name, string(f.Text), len(all) > 1 || f.Text == "")
	}
	return strings.Join(parts, "\n")
}

func shownFile(name, text string, headed bool) string {
	if headed {
		return "-- " + strings.Join(strings.Fields(name), " ") + "\n" + script.MaskPasswords(text)
	}
	return script.MaskPasswords(text)
}

// Masked returns the source with its passwords masked, unless it is not text.
func (s Source) Masked() (_ Source, isText bool) {
	text, err := script.Decode(s.Content)
	return Source{Name: s.Name, Content: []byte(script.MaskMistypedPasswords(text))}, err == nil
}

// Bytes returns the size of all the request's scripts.
func (r Request) Bytes() (n int) {
	for _, source := range r.Scripts {
		n += len(source.Content)
	}
	return n
}

// ShownSQL returns the text of the files that would run, with passwords masked. If the request was refused before they were
// chosen, it returns all of its scripts.
func (o Outline) ShownSQL(r Request) string {
	if len(o.files) > 0 {
		return o.files.shownSQL()
	}
	parts := make([]string, len(r.Scripts))
	for i, source := range r.Scripts {
		text, _ := script.Decode(source.Content) // the plan names the cause
		parts[i] = shownFile(source.Name, script.MaskMistypedPasswords(text), len(r.Scripts) > 1)
	}
	return strings.Join(parts, "\n")
}
