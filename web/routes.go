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
}

func get(pattern string, handler handlers.Handler) Route {
	return Route{http.MethodGet, pattern, auth.Viewer, handler, formLimit}
}

func post(pattern string, handler handlers.Handler) Route {
	return Route{http.MethodPost, pattern, auth.Operator, handler, formLimit}
}

// upload is post for a form that carries a script.
func upload(pattern string, handler handlers.Handler) Route {
	return Route{http.MethodPost, pattern, auth.Operator, handler, scriptLimit}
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

		get("/distributions/new", handlers.WithForm(c.NewDistribution)).needs(auth.Operator),
		post("/distributions", handlers.WithForm(c.StartDistribution)),
		post("/distributions/plan", handlers.WithForm(c.PlanDistribution)),
		post("/references", handlers.WithForm(c.StartReference)),

		get("/moves/new", c.NewMove(handlers.OneMove)).needs(auth.Operator),
		post("/moves", c.StartMove(handlers.OneMove)),
		post("/moves/plan", c.PlanMove(handlers.OneMove)),
		get("/rebalances/new", c.NewMove(handlers.Rebalance)).needs(auth.Operator),
		post("/rebalances", c.StartMove(handlers.Rebalance)),
		post("/rebalances/plan", c.PlanMove(handlers.Rebalance)),
		get("/undistributions/new", handlers.WithForm(c.NewUndistribution)).needs(auth.Operator),
		post("/undistributions", handlers.WithForm(c.StartUndistribution)),
		post("/undistributions/plan", handlers.WithForm(c.PlanUndistribution)),

		get("/nodes", c.Nodes),
		post("/nodes", handlers.WithForm(c.AddNode)),
		post("/nodes/{name}/routing", handlers.WithForm(c.SwitchRouting)),
		post("/nodes/{name}/remove", c.RemoveNode),

		get("/changes/new", handlers.WithForm(c.NewChange)).needs(auth.Operator),
		upload("/changes/plan", handlers.WithForm(c.PlanChange)),
		upload("/changes", handlers.WithForm(c.StartChange)),
		get("/migrations", c.Migrations),

		get("/drift", c.ShowDrift),
		post("/drift/repairs", handlers.WithForm(c.StartRepair)),

		get("/jobs", handlers.WithForm(c.Jobs)),
		get("/jobs/{id}", c.Job),
		post("/jobs/{id}/{action}", c.AskJob),
		get("/history", handlers.WithForm(c.History)),

		get("/locks", c.Locks),
		post("/locks/cancel", c.Signal(status.Cancel)),
		post("/locks/terminate", c.Signal(status.Terminate)),
		get("/recovery", c.Recovery),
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
		if r.bodyLimit == scriptLimit {
			// In the other order, net/http would not see the limit, and would apply its own 10 MB to a URL-encoded form.
			handler = scripts.admit(handler)
		}
		mux.Method(r.Method, r.Pattern, c.Handle(c.Require(r.Role, handler)))
	}
	mux.NotFound(c.Handle(c.Require(auth.Viewer, handlers.Status(http.StatusNotFound, "There is nothing at this address."))))
	mux.MethodNotAllowed(c.Handle(c.Require(auth.Viewer, handlers.Status(http.StatusMethodNotAllowed, "This address does not take that method."))))
	return mux
}
