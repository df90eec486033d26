// Package distribution tests distributing tables and making reference tables: the readiness report, the rows, the
// cutover, and what an application can do with the result.
package distribution
