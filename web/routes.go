package web

import (
	"net/http"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"github.com/shardhelm/shardhelm/handlers"
	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/observe/status"
	"github.com/shardhelm/shardhelm/static"
)

// The largest request bodies, in bytes. URL encoding can triple the size of a script, which may have 10 MB.
const (
	formLimit   = 1 << 20
	scriptLimit = 32 << 20
)

// Route is one line of the HTTP interface.
type Route struct {
	Method, Pattern string
	// Role is the lowest role that may use the route. It is ignored for a public route.
	Role auth.Role

	handler   handlers.Handler
	bodyLimit int64
	// scriptBytes, if set, returns the size of the script that a request must hold in memory, or -1 if that is not known.
	scriptBytes func(*http.Request) int64
}

func get(pattern string, handler handlers.Handler) Route {
	return Route{Method: http.MethodGet, Pattern: pattern, Role: auth.Viewer, handler: handler, bodyLimit: formLimit}
}

func post(pattern string, handler handlers.Handler) Route {
	return Route{Method: http.MethodPost, Pattern: pattern, Role: auth.Operator, handler: handler, bodyLimit: formLimit}
}

// upload is post for a form that carries a script.
func upload(pattern string, handler handlers.Handler) Route {
	r := post(pattern, handler).queued(sentBytes)
	r.bodyLimit = scriptLimit
	return r
}

// queued makes a route's requests wait for the memory that their scripts need.
func (r Route) queued(scriptBytes func(*http.Request) int64) Route {
	r.scriptBytes = scriptBytes
	return r
}

// needs sets a route's role, where it differs from the default of viewer for GET and operator for POST.
func (r Route) needs(role auth.Role) Route {
	r.Role = role
	return r
}

// publicRoutes need no sign-in.
func publicRoutes(c *handlers.Console) []Route {
	return []Route{
		get("/healthz", c.Healthy),
		get("/readyz", c.Ready),
		get("/sign-in", c.SignInPage),
		post("/sign-in", handlers.WithForm(c.SignIn)),
		get("/sign-in/oidc", c.BeginSSO),
		get("/sign-in/oidc/callback", c.FinishSSO),
	}
}

// PrivateRoutes returns the routes that need a role. The forms that lead to a plan are for operators only, because some of them
// read a table in order to make suggestions.
func PrivateRoutes(c *handlers.Console) []Route {
	return []Route{
		post("/sign-out", c.SignOut).needs(auth.Viewer),
		get("/account", c.Profile),
		post("/account/password", handlers.WithForm(c.ChangePassword)).needs(auth.Viewer),
		post("/tokens", handlers.WithForm(c.AddToken)).needs(auth.Viewer),
		post("/tokens/{id}/revoke", c.RevokeToken).needs(auth.Viewer),

		get("/accounts", c.Accounts).needs(auth.Admin),
		post("/accounts", handlers.WithForm(c.AddAccount)).needs(auth.Admin),
		get("/accounts/{name}", c.Account).needs(auth.Admin),
		post("/accounts/{name}/role", c.SetRole).needs(auth.Admin),
		post("/accounts/{name}/password", c.SetPassword).needs(auth.Admin),
		post("/accounts/{name}/remove", c.RemoveAccount).needs(auth.Admin),

		get("/", c.Overview),
		get("/live", c.Live),
		get("/metrics", c.Metrics),
		post("/demo/load", c.SwitchLoad),

		get("/tables", handlers.WithForm(c.Tables)),
		get("/tables/{name}", c.Table),
		post("/tables/{name}/drop-old", c.DropOld),
		post("/tables/{name}/drop-old/plan", c.Plan(handlers.DropOldForm)),

		get("/distributions/new", c.New(handlers.DistributionForm)).needs(auth.Operator),
		post("/distributions", c.Start(handlers.DistributionForm)),
		post("/distributions/plan", c.Plan(handlers.DistributionForm)),
		post("/references", c.Start(handlers.ReferenceForm)),
		post("/references/plan", c.Plan(handlers.ReferenceForm)),

		get("/moves/new", c.New(handlers.MoveForm)).needs(auth.Operator),
		post("/moves", c.Start(handlers.MoveForm)),
		post("/moves/plan", c.Plan(handlers.MoveForm)),
		get("/rebalances/new", c.New(handlers.RebalanceForm)).needs(auth.Operator),
		post("/rebalances", c.Start(handlers.RebalanceForm)),
		post("/rebalances/plan", c.Plan(handlers.RebalanceForm)),
		get("/reshards/new", c.New(handlers.ReshardForm)).needs(auth.Operator),
		post("/reshards", c.Start(handlers.ReshardForm)),
		post("/reshards/plan", c.Plan(handlers.ReshardForm)),
		get("/undistributions/new", c.New(handlers.UndistributionForm)).needs(auth.Operator),
		post("/undistributions", c.Start(handlers.UndistributionForm)),
		post("/undistributions/plan", c.Plan(handlers.UndistributionForm)),

		get("/nodes", c.Nodes),
		post("/nodes", c.ChangeNode(handlers.WorkerForm)),
		post("/workers/plan", c.Plan(handlers.WorkerForm)), // since a node may be named "plan"
		get("/nodes/{name}", c.Node),
		post("/nodes/{name}", handlers.WithForm(c.Readdress)),
		post("/nodes/{name}/rotate", handlers.WithForm(c.RotateLink)),
		post("/nodes/{name}/draining", handlers.WithForm(c.SetDraining)),
		post("/nodes/{name}/accept-loss", handlers.WithForm(c.AcceptLoss)),
		post("/nodes/{name}/routing", c.ChangeNode(handlers.RoutingForm)),
		post("/nodes/{name}/routing/plan", c.Plan(handlers.RoutingForm)),
		post("/nodes/{name}/remove", c.RemoveNode),
		post("/nodes/{name}/remove/plan", c.Plan(handlers.RemovalForm)),

		get("/statements", c.Statements),
		get("/gateway", c.Gateway),
		post("/gateway", handlers.WithForm(c.SwitchGateway)),

		get("/changes/new", c.New(handlers.ChangeForm)).needs(auth.Operator),
		upload("/changes/plan", c.Plan(handlers.ChangeForm)),
		upload("/changes", c.Start(handlers.ChangeForm)),
		get("/migrations", c.Migrations),

		get("/drift", c.ShowDrift),
		post("/drift/repairs", c.Start(handlers.RepairForm)),
		post("/drift/repairs/plan", c.Plan(handlers.RepairForm)),

		get("/plans", handlers.WithForm(c.ListPlans)),
		get("/plans/{id}", c.WithPlan(c.ShowPlan)),
		get("/plans/{id}/sql", c.WithPlan(c.PlanSQL)),
		get("/plans/{id}/edit", c.WithPlan(c.EditPlan)).needs(auth.Operator).queued(c.PlanBytes),
		post("/plans/{id}/run", c.WithPlan(c.RunPlan)).queued(c.PlanBytes),
		post("/plans/{id}/again", c.WithPlan(c.PlanAgain)).queued(c.PlanBytes),
		post("/plans/{id}/approve", c.WithPlan(c.ApprovePlan)),

		get("/jobs", handlers.WithForm(c.Jobs)),
		get("/jobs/{id}", c.Job),
		get("/jobs/{id}/sql", c.JobSQL),
		post("/jobs/{id}/limits", handlers.WithForm(c.SetLimits)),
		post("/jobs/{id}/{action}", c.AskJob),
		get("/history", handlers.WithForm(c.History)),

		get("/locks", c.Locks),
		post("/locks/cancel", c.Signal(status.Cancel)),
		post("/locks/terminate", c.Signal(status.Terminate)),
		get("/recovery", c.Recovery),
		get("/restore-points/new", c.New(handlers.RestorePointForm)).needs(auth.Operator),
		post("/restore-points", c.Start(handlers.RestorePointForm)),
		post("/restore-points/plan", c.Plan(handlers.RestorePointForm)),
	}
}

// Routes returns the whole HTTP interface.
func Routes(c *handlers.Console) chi.Router {
	mux := chi.NewRouter()
	mux.Use(routeEscaped, middleware.GetHead, logRequests(c.Log), secureHeaders, restoreHost(c.PublicURL), sameOrigin(c))
	mux.Method(http.MethodGet, "/static/*", static.Handler())
	for _, r := range publicRoutes(c) {
		mux.Method(r.Method, r.Pattern, c.Handle(limitBody(r.bodyLimit, r.handler)))
	}
	scripts := newScriptQueue()
	for _, r := range PrivateRoutes(c) {
		handler := limitBody(r.bodyLimit, r.handler)
		if r.scriptBytes != nil {
			// In the other order, net/http would not see the limit, and would apply its own 10 MB to a URL-encoded form.
			handler = scripts.admit(r.scriptBytes, handler)
		}
		mux.Method(r.Method, r.Pattern, c.Handle(c.Require(r.Role, handler)))
	}
	mux.NotFound(c.Handle(c.Require(auth.Viewer, handlers.Status(http.StatusNotFound, "There is nothing at this address."))))
	mux.MethodNotAllowed(c.Handle(c.Require(auth.Viewer, wrongMethod(mux))))
	return mux
}
