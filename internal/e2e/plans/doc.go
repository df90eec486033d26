// Package plans tests saved plans, approvals, and the record that History keeps.
package plans
