package sqltext

import (
	"strings"
	"testing"
)

func TestParseName(t *testing.T) {
	for text, want := range map[string]Name{
		`events`:             {"public", "events"},
		` App . Events `:     {"app", "events"},
		`"a.b"."say ""hi"""`: {"a.b", `say "hi"`},
		`Größe`:              {"public", "größe"},
		`Ärger`:              {"public", "Ärger"},
	} {
		got, err := ParseName(text)
		if err != nil || got != want {
			t.Errorf("ParseName(%s) = %#v, %v", text, got, err)
		}
		if again, err := ParseName(want.String()); err != nil || again != want {
			t.Errorf("%s is read back as %#v, %v", want, again, err)
		}
	}
}

func TestParseNameSaysWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		``:                      "a part is empty",
		`a.`:                    "a part is empty",
		`a.b.c`:                 "too many parts",
		`"a`:                    "not closed",
		`my table`:              "put double quotes around",
		"a\x00":                 "not valid text",
		"\xff":                  "not valid text",
		strings.Repeat("a", 64): "longer than 63 bytes",
	} {
		if _, err := ParseName(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseName(%q): %v, want %q", text, err, want)
		}
	}
}

func TestSuffixedCutsAtACharacter(t *testing.T) {
	if got, want := Suffixed(strings.Repeat("ü", 31), "_old"), strings.Repeat("ü", 29)+"_old"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
