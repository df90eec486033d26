package cluster

import (
	"slices"
	"testing"
)

func TestLinksKeepTheSSLModeHoweverItIsGiven(t *testing.T) {
	for _, mode := range []string{"disable", "allow", "prefer", "require", "verify-ca", "verify-full"} {
		check := func(url string) {
			if options, err := (Node{url: url}).LinkOptions(); err != nil || !slices.Contains(options, "sslmode="+mode) {
				t.Errorf("%s gives %q (%v), want sslmode=%s", url, options, err, mode)
			}
		}
		check("postgres://db/app?sslmode=" + mode)
		check("host=db sslmode = '" + mode + "'")
		t.Setenv("PGSSLMODE", mode)
		check("postgres://db/app")
	}
}
