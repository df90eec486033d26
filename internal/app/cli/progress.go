package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"github.com/mattn/go-isatty"

	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/views"
)

const (
	barWidth = 24
	// redraw replaces the terminal's line, and cuts off what does not fit on it.
	redraw = "\r\x1b[K\x1b[?7l%s\x1b[?7h"
)

// progress shows a job: on a terminal as one line with a bar, elsewhere as a line for each change.
type progress struct {
	out      io.Writer
	terminal bool
	last     string
}

func newProgress(out io.Writer) *progress {
	file, ok := out.(*os.File)
	return &progress{out: out, terminal: ok && isatty.IsTerminal(file.Fd())}
}

func (p *progress) show(job jobs.Job) { p.print(p.line(job)) }

func (p *progress) print(line string) {
	switch {
	case line == p.last:
	case p.terminal:
		fmt.Fprintf(p.out, redraw, line)
	default:
		fmt.Fprintln(p.out, line)
	}
	p.last = line
}

func (p *progress) end() {
	if p.terminal && p.last != "" {
		fmt.Fprintln(p.out)
	}
}

func (p *progress) line(job jobs.Job) string {
	parts := []string{string(job.State)}
	if job.State.Ended() {
		if job.Placements.Total > 0 {
			parts = append(parts, fmt.Sprintf("%d of %s done", job.Placements.Done, views.Plural(job.Placements.Total, "placement")))
		}
		return strings.Join(parts, "  ")
	}
	if job.State == jobs.Running && job.Phase != "" {
		parts[0] = job.Phase
	}
	percent, known := job.Progress.Percent()
	return strings.TrimSpace(p.withPercent(parts[0], percent, known) + "  " + oneLine(job.Progress.Activity))
}

// withPercent puts a bar before a text on a terminal, and elsewhere tens of percent behind it.
func (p *progress) withPercent(text string, percent int, known bool) string {
	switch text = oneLine(text); {
	case !known:
		return text
	case p.terminal:
		full := percent * barWidth / 100
		return fmt.Sprintf("%s%s %3d%%  %s", strings.Repeat("█", full), strings.Repeat("░", barWidth-full), percent, text)
	}
	return fmt.Sprintf("%s  %d%%", text, percent/10*10)
}

// printable replaces control characters, so that text from a database cannot send escape sequences to the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, strings.ReplaceAll(text, "\r\n", "\n"))
}

func oneLine(text string) string { return printable(strings.Join(strings.Fields(text), " ")) }
