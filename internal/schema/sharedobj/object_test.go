package sharedobj

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/schema/ddl"
)

func TestSameAs(t *testing.T) {
	object := func(kind ddl.ObjectKind, form, body, source string, asText ...string) Object {
		return Object{Object: ddl.Object{Kind: kind, Identity: "x", Form: form, Body: body}, source: source, asText: asText}
	}
	for name, c := range map[string]struct {
		a, b Object
		same bool
	}{
		"a function's options":   {object(ddl.FunctionObject, "", "1", "f"), object(ddl.FunctionObject, "", "2", "f"), true},
		"a function's source":    {object(ddl.FunctionObject, "", "1", "f"), object(ddl.FunctionObject, "", "1", "g"), false},
		"a comparison as text":   {object(ddl.FunctionObject, "", "1", "f"), object(ddl.FunctionObject, "", "1", "f", ""), false},
		"an extension's version": {object(ddl.ExtensionObject, "", "1.5", ""), object(ddl.ExtensionObject, "", "1.6", ""), true},
		"a locale's spelling":    {object(ddl.CollationObject, "", "locale = 'de-DE'", ""), object(ddl.CollationObject, "", "locale = 'de_DE'", ""), true},
		"a domain's base type":   {object(ddl.TypeObject, ddl.DomainType, "text", ""), object(ddl.TypeObject, ddl.DomainType, "date", ""), false},
	} {
		if got := c.a.sameAs(c.b); got != c.same {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
