package sqltext

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxIdentBytes is the longest identifier that PostgreSQL keeps whole.
const MaxIdentBytes = 63

// Name is the unquoted name of an object in a schema. An empty Schema leaves
// the choice to the search path.
type Name struct {
	Schema string `json:"schema"`
	Name   string `json:"name"`
}

// String returns the name as SQL.
func (n Name) String() string {
	if n.Schema == "" {
		return Ident(n.Name)
	}
	return Ident(n.Schema) + "." + Ident(n.Name)
}

// Sibling returns another name in the same schema.
func (n Name) Sibling(name string) Name { return Name{Schema: n.Schema, Name: name} }

// Regclass returns the name as a regclass constant.
func (n Name) Regclass() string { return Literal(n.String()) + "::pg_catalog.regclass" }

// ParseName reads "schema.name", or a bare name in public, quoted as in SQL.
func ParseName(text string) (Name, error) {
	parts, err := ParseIdents(text)
	switch {
	case err != nil:
		return Name{}, err
	case len(parts) == 1:
		return Name{Schema: "public", Name: parts[0]}, nil
	case len(parts) == 2:
		return Name{Schema: parts[0], Name: parts[1]}, nil
	}
	return Name{}, fmt.Errorf("%q has too many parts; write schema.name", text)
}

// ParseIdents reads a dotted list of identifiers, quoted as in SQL.
func ParseIdents(text string) ([]string, error) {
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return nil, errors.New("the name is not valid text")
	}
	var parts []string
	for rest := text; ; {
		part, after, err := cutIdent(strings.TrimSpace(rest))
		if err != nil {
			return nil, fmt.Errorf("%q is not a name: %w", text, err)
		}
		parts = append(parts, part)
		if after = strings.TrimSpace(after); after == "" {
			return parts, nil
		}
		var dotted bool
		if rest, dotted = strings.CutPrefix(after, "."); !dotted {
			return nil, fmt.Errorf("%q is not a name: put double quotes around a part with spaces or punctuation", text)
		}
	}
}

func cutIdent(text string) (ident, rest string, err error) {
	if strings.HasPrefix(text, `"`) {
		ident, rest, err = cutQuoted(text[1:])
	} else {
		ident, rest = cutBare(text)
	}
	switch {
	case err != nil:
		return "", "", err
	case ident == "":
		return "", "", errors.New("a part is empty")
	case len(ident) > MaxIdentBytes:
		return "", "", fmt.Errorf("a part is longer than %d bytes", MaxIdentBytes)
	}
	return ident, rest, nil
}

func cutQuoted(text string) (ident, rest string, err error) {
	for {
		piece, after, closed := strings.Cut(text, `"`)
		if !closed {
			return "", "", errors.New("a double quote is not closed")
		}
		ident += piece
		if !strings.HasPrefix(after, `"`) {
			return ident, after, nil
		}
		ident += `"`
		text = after[1:]
	}
}

func cutBare(text string) (ident, rest string) {
	end := strings.IndexFunc(text, func(r rune) bool {
		return r <= unicode.MaxASCII && r != '_' && r != '$' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
	if end < 0 {
		end = len(text)
	}
	return Fold(text[:end]), text[end:]
}

// Fold lowers a bare identifier as PostgreSQL does: ASCII letters only.
func Fold(ident string) string {
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII {
			return r
		}
		return unicode.ToLower(r)
	}, ident)
}

// Suffixed appends suffix to name, shortening name so that the result fits an identifier.
func Suffixed(name, suffix string) string {
	for len(name)+len(suffix) > MaxIdentBytes {
		_, size := utf8.DecodeLastRuneInString(name)
		name = name[:len(name)-size]
	}
	return name + suffix
}
