package handlers

import (
	"net/http"
	"slices"

	"github.com/shardhelm/shardhelm/internal/distribute"
	"github.com/shardhelm/shardhelm/internal/readiness"
	"github.com/shardhelm/shardhelm/internal/sqltext"
)

// PlanDistribution answers with the readiness report.
func (c *Console) PlanDistribution(w http.ResponseWriter, r *http.Request) error {
	f, err := readForm(r)
	if err != nil {
		return err
	}
	request := readDistribution(f)
	if err := f.err(); err != nil {
		return err
	}
	report, err := c.Distribute.Plan(r.Context(), request)
	if err != nil {
		return err
	}
	return sendJSON(w, http.StatusOK, report)
}

// StartDistribution starts a distribution.
func (c *Console) StartDistribution(w http.ResponseWriter, r *http.Request) error {
	f, err := readForm(r)
	if err != nil {
		return err
	}
	return c.startDistribution(w, r, f, readDistribution(f))
}

// StartReference makes reference tables.
func (c *Console) StartReference(w http.ResponseWriter, r *http.Request) error {
	f, err := readForm(r)
	if err != nil {
		return err
	}
	request := readDistributionOptions(f)
	for _, name := range f.tables("table") {
		request.Members = append(request.Members, readiness.Member{Name: name})
	}
	return c.startDistribution(w, r, f, request)
}

func (c *Console) startDistribution(w http.ResponseWriter, r *http.Request, f *form, request distribute.Request) error {
	by := origin(r, f)
	if err := f.err(); err != nil {
		return err
	}
	id, err := c.Distribute.Start(r.Context(), request, by)
	if err != nil {
		return err
	}
	return started(w, r, id)
}

func readDistribution(f *form) distribute.Request {
	request := readDistributionOptions(f)
	tables, keys := f.tables("table"), f.list("key")
	if len(tables) != len(keys) || slices.Contains(keys, "") {
		f.reject("key", "Give one key column for each table.")
		return request
	}
	for i, name := range tables {
		key := keys[i]
		// A column is written as in SQL; one that cannot be read so is taken as it stands.
		if parts, err := sqltext.ParseIdents(key); err == nil && len(parts) == 1 {
			key = parts[0]
		}
		request.Members = append(request.Members, readiness.Member{Name: name, Key: key})
	}
	for _, name := range f.tables("reference") {
		request.Members = append(request.Members, readiness.Member{Name: name})
	}
	return request
}

func readDistributionOptions(f *form) distribute.Request {
	return distribute.Request{
		Request: readiness.Request{
			Shards: f.integer("shards", 0, 1, 10000), ColocateWith: f.text("colocate_with"),
			Verify: f.onOff("verify", true), Manual: f.choice("cutover", "auto", "manual") == "manual", OpenLinks: f.onOff("open_links", true),
		},
		Care: readCare(f),
	}
}
