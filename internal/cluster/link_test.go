package cluster

import (
	"maps"
	"slices"
	"strings"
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

func TestLinkOptions(t *testing.T) {
	for url, want := range map[string]string{
		"postgres://a,b:5433/app?sslmode=disable":                                    "host=a,b port=5432,5433 dbname=app sslmode=disable target_session_attrs=primary",
		"postgres://a,b/app?sslmode=prefer&target_session_attrs=read-write":          "host=a,b port=5432,5432 dbname=app sslmode=prefer target_session_attrs=read-write",
		"host=a dbname=app sslmode=require channel_binding=require keepalives = '0'": "host=a port=5432 dbname=app sslmode=require channel_binding=require keepalives=0",
		"postgres://[::1]/app?sslmode=disable&require_auth=scram-sha-256":            "host=::1 port=5432 dbname=app sslmode=disable require_auth=scram-sha-256",
	} {
		if options, err := (Node{url: url, routerVersion: 16}).LinkOptions(); strings.Join(options, " ") != want {
			t.Errorf("%s gives %q (%v)", url, options, err)
		}
	}
	if lacks := (Node{url: "postgres://a/app?require_auth=md5", routerVersion: 15}).LinkLacks(); !slices.Equal(lacks, []string{"require_auth=md5"}) {
		t.Errorf("on PostgreSQL 15 the link lacks %q", lacks)
	}
}

func TestALinkIsToldWhereThePublicRootsAre(t *testing.T) {
	for version, want := range map[int]string{15: "sslrootcert=/etc/ssl/certs/ca-certificates.crt", 16: "sslrootcert=system"} {
		others := Node{url: "postgres://a/app?sslmode=verify-full", routerVersion: version}.WithOtherRoots()
		if options, err := others[0].LinkOptions(); !slices.Contains(options, want) {
			t.Errorf("on PostgreSQL %d: %q (%v)", version, options, err)
		}
	}
}

func TestStartupParameters(t *testing.T) {
	got := StartupParameters(map[string]string{"options": "endpoint=e", "application_name": "a b", "DateStyle": "ISO, MDY", "search_path": `a\b`})
	if want := map[string]string{"options": `endpoint=e -c DateStyle=ISO,\ MDY -c search_path=a\\b`, "application_name": "a b"}; !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
