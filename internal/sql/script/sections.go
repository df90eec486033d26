package script

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// upSection empties the lines that are not meant to run: the down section of a
// goose, dbmate or sql-migrate file, and the two commands that pg_dump writes
// for psql. Like those tools it goes by lines, and every line keeps its number.
func upSection(text string) (up string, autocommit bool, err error) {
	var kept strings.Builder
	down, number := false, 0
	for line := range strings.Lines(text) {
		number++
		switch words := annotation(line); {
		case len(words) == 0:
		case words[0] == "up":
			down = false
			autocommit = autocommit || slices.Contains(words, "transaction:false") || slices.Contains(words, "notransaction")
		case words[0] == "down":
			down = true
		case slices.Equal(words, []string{"no", "transaction"}):
			autocommit = true
		case slices.Equal(words, []string{"envsub", "on"}) && !down:
			return "", false, &Error{Code: "unsupported", At: Position{number, 1},
				Message: "environment variables are not substituted. Write the values into the file."}
		}
		if down || strings.HasPrefix(line, `\restrict `) || strings.HasPrefix(line, `\unrestrict `) {
			line = "\n"
		}
		kept.WriteString(line)
	}
	return kept.String(), autocommit, nil
}

// annotation returns the words of a migration tool's comment, in lower case.
func annotation(line string) []string {
	comment, isComment := strings.CutPrefix(strings.TrimSpace(line), "--")
	if !isComment {
		return nil
	}
	comment = strings.ToLower(strings.TrimSpace(comment))
	for _, tool := range []string{"+goose ", "+migrate ", "migrate:"} {
		if rest, found := strings.CutPrefix(comment, tool); found {
			return strings.Fields(rest)
		}
	}
	return nil
}

// explain names the cause of a syntax error where the parser's message would hide it.
func explain(text string, err error) error {
	syntax, ok := errors.AsType[*Error](err)
	if !ok || syntax.Code != codeSyntax {
		return err
	}
	number := 0
	for line := range strings.Lines(text) {
		if number++; number > syntax.At.Line {
			break
		}
		words := strings.Fields(strings.ToLower(strings.ReplaceAll(line, ";", " ")))
		switch {
		case len(words) == 0:
		case words[0] == "copy" && slices.Contains(words, "stdin"):
			return &Error{Code: clientCopy.Code, At: Position{number, 1}, Message: clientCopy.Reason}
		case number == syntax.At.Line && strings.HasPrefix(words[0], `\`):
			return &Error{Code: "psql_command", At: syntax.At, Message: words[0] + " is a command of psql, not SQL. Remove the line."}
		}
	}
	if offset := OddSpace(text); offset >= 0 {
		syntax.Message += fmt.Sprintf(". Line %d %s", newSource(text).line(offset), OddSpaceHint)
	}
	return err
}
