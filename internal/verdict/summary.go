package verdict

import "fmt"

// Summary is the plan of a job whose work can be said in a few sentences.
type Summary struct {
	Verdict
	Title string   `json:"-"`
	Does  []string `json:"does"`
}

// NewSummary returns a summary whose lists are empty rather than null in JSON.
func NewSummary(title string) Summary { return Summary{Verdict: New(), Title: title, Does: []string{}} }

// Sayf adds a sentence, which is also one of the plan's effects.
func (s *Summary) Sayf(format string, args ...any) {
	s.Does = append(s.Does, fmt.Sprintf(format, args...))
	s.Effects.Addf(format, args...)
}
