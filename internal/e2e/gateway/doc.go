// Package gateway tests what an application gets through a gateway. Its commits under faults are tested in package faults.
package gateway
