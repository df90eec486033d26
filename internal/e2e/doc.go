// Package e2e holds the tests of the whole product, against real PostgreSQL servers and a real browser. Each folder is
// one subject and can be run alone; rig and lab hold what they share. The build tag "full" adds the long suites.
package e2e
