package verdict

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
)

const (
	// keptSentences bounds the effects whose text is kept. A script may have a million.
	keptSentences = 1000
	// namedDifferences bounds those that an error names.
	namedDifferences = 20
)

// Effects is what a job would drop, rewrite or move, in one sentence each. The same effect must always get the same sentence.
type Effects struct {
	digests []int64
	// sentences holds the text of the first digests.
	sentences []string
}

// Digests identifies the effects that a plan showed, in ascending order.
type Digests []int64

// Addf adds an effect.
func (e *Effects) Addf(format string, args ...any) {
	sentence := fmt.Sprintf(format, args...)
	e.add(sentence, sentence)
}

// AddHazards adds each hazard as an effect.
func (e *Effects) AddHazards(hazards ...Hazard) {
	for _, h := range hazards {
		if h.Subject != "" {
			e.add(h.Code+" "+h.Subject, h.Message)
		} else {
			e.add(h.Message, h.Message)
		}
	}
}

func (e *Effects) add(identity, sentence string) {
	sum := sha256.Sum256([]byte(identity))
	digest := int64(binary.BigEndian.Uint64(sum[:]))
	if len(e.sentences) < keptSentences {
		if slices.Contains(e.digests, digest) {
			return
		}
		e.sentences = append(e.sentences, sentence)
	}
	e.digests = append(e.digests, digest)
}

// Digests returns what a saved plan keeps of the effects.
func (e *Effects) Digests() Digests {
	digests := append(Digests{}, e.digests...)
	slices.Sort(digests)
	return slices.Compact(digests)
}

// Within returns a *StaleError unless every effect was shown. A job may do less than its plan showed.
func (e *Effects) Within(shown Digests) error {
	var stale StaleError
	for i, digest := range e.digests {
		switch _, found := slices.BinarySearch(shown, digest); {
		case found:
		case i < len(e.sentences) && len(stale.Differences) < namedDifferences:
			stale.Differences = append(stale.Differences, e.sentences[i])
		default:
			stale.More = true
		}
	}
	if len(stale.Differences) == 0 && !stale.More {
		return nil
	}
	return &stale
}

// StaleError says that a saved plan is no longer what would happen.
type StaleError struct {
	// Differences holds effects that the plan did not show, and More says that there are others.
	Differences []string
	More        bool
	// Problems holds what has come to stand in the way.
	Problems []Problem
}

// Sentences returns all that has changed.
func (e *StaleError) Sentences() []string {
	sentences := slices.Clone(e.Differences)
	if e.More {
		sentences = append(sentences, "There are further differences, which a new plan shows.")
	}
	for _, p := range e.Problems {
		sentences = append(sentences, p.Message)
	}
	return sentences
}

func (e *StaleError) Error() string {
	return "The plan is no longer what would happen. It did not show this: " + strings.Join(e.Sentences(), " ")
}
