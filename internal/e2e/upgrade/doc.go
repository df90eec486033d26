// Package upgrade tests that a cluster made by the released binary goes on under this one. Its tests build that binary,
// so they need the build tag "full".
package upgrade
