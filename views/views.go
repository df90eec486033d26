// Package views holds the console's pages, as templ components over plain structs.
package views

import (
	"net/url"
	"strconv"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Section is a part of the console, named by its path.
type Section string

// The sections.
const (
	OverviewSection   Section = "/"
	TablesSection     Section = "/tables"
	ChangesSection    Section = "/changes/new"
	PlansSection      Section = "/plans"
	JobsSection       Section = "/jobs"
	NodesSection      Section = "/nodes"
	GatewaySection    Section = "/gateway"
	StatementsSection Section = "/statements"
	LocksSection      Section = "/locks"
	RecoverySection   Section = "/recovery"
	AccountsSection   Section = "/accounts"
	DriftSection      Section = "/drift"
)

var navigation = []struct {
	section Section
	label   string
}{
	{OverviewSection, "Overview"},
	{TablesSection, "Tables"},
	{ChangesSection, "New change"},
	{PlansSection, "Plans"},
	{JobsSection, "Jobs"},
	{LocksSection, "Locks"},
	{NodesSection, "Nodes"},
	{GatewaySection, "Gateway"},
	{StatementsSection, "Statements"},
	{DriftSection, "Drift"},
	{RecoverySection, "Recovery"},
	{AccountsSection, "Accounts"},
}

// Page is what the layout needs to know of a page.
type Page struct {
	Title   string
	Section Section
	// Live is the path of the websocket that keeps the page current, if any.
	Live string
}

// JobPath returns the path of a job's page.
func JobPath(id int64) string { return "/jobs/" + strconv.FormatInt(id, 10) }

// PlanPath returns the path of a saved plan's page.
func PlanPath(id int64) string { return "/plans/" + strconv.FormatInt(id, 10) }

// TablePath returns the path of a table's page.
func TablePath(name sqltext.Name) string { return "/tables/" + url.PathEscape(name.String()) }
