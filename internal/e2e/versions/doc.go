// Package versions tests the product on each supported PostgreSQL, and on a mix of them.
// The tests have the build tag "versions", and "make test-versions" finds their servers.
package versions
