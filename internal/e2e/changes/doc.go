// Package changes tests schema changes, mostly by comparing a cluster with a plain twin that gets the same scripts.
package changes
