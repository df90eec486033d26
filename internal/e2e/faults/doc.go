// Package faults breaks real processes and connections at every named step of every protocol.
package faults
