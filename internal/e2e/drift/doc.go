// Package drift tests that differences between the nodes are found and repaired.
package drift
