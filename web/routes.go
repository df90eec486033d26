package web

import (
	"net/http"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"github.com/shardhelm/shardhelm/handlers"
	"github.com/shardhelm/shardhelm/static"
)

// The most that a request may carry. URL encoding can triple a script's 10 MB.
const (
	formLimit   = 1 << 20
	scriptLimit = 32 << 20
)

// route is one line of the HTTP interface.
type route struct {
	method, pattern string
	handler         handlers.Handler
	bodyLimit       int64
}

func get(pattern string, handler handlers.Handler) route {
	return route{http.MethodGet, pattern, handler, formLimit}
}

func post(pattern string, handler handlers.Handler) route {
	return route{http.MethodPost, pattern, handler, formLimit}
}

// upload is post for a form that carries a script.
func upload(pattern string, handler handlers.Handler) route {
	return route{http.MethodPost, pattern, handler, scriptLimit}
}

// publicRoutes need no sign-in.
func publicRoutes(c *handlers.Console) []route {
	return []route{
		get("/healthz", c.Healthy),
		get("/readyz", c.Ready),
		get("/sign-in", c.SignInPage),
		post("/sign-in", c.SignIn),
	}
}

func privateRoutes(c *handlers.Console) []route {
	return []route{
		post("/sign-out", c.SignOut),

		get("/", c.Overview),
		get("/live", c.Live),
		get("/metrics", c.Metrics),
		post("/demo/load", c.SwitchLoad),

		get("/tables", c.Tables),
		get("/tables/{name}", c.Table),
		post("/tables/{name}/drop-old", c.DropOld),

		get("/distributions/new", c.NewDistribution),
		post("/distributions", c.StartDistribution),
		post("/distributions/plan", c.PlanDistribution),
		post("/references", c.StartReference),

		get("/moves/new", c.NewMove),
		post("/moves", c.StartMove),
		post("/moves/plan", c.PlanMove),
		get("/rebalances/new", c.NewRebalance),
		post("/rebalances", c.StartRebalance),
		post("/rebalances/plan", c.PlanRebalance),
		get("/undistributions/new", c.NewUndistribution),
		post("/undistributions", c.StartUndistribution),
		post("/undistributions/plan", c.PlanUndistribution),

		get("/nodes", c.Nodes),
		post("/nodes", c.AddNode),
		post("/nodes/{name}/routing", c.SwitchRouting),
		post("/nodes/{name}/remove", c.RemoveNode),

		get("/changes/new", c.NewChange),
		upload("/changes/plan", c.PlanChange),
		upload("/changes", c.StartChange),
		get("/migrations", c.Migrations),

		get("/jobs", c.Jobs),
		get("/jobs/{id}", c.Job),
		post("/jobs/{id}/{action}", c.AskJob),
	}
}

// Routes returns the whole HTTP interface.
func Routes(c *handlers.Console) chi.Router {
	mux := chi.NewRouter()
	mux.Use(routeEscaped, middleware.GetHead, logRequests(c.Log), secureHeaders, sameOrigin(c))
	mux.Method(http.MethodGet, "/static/*", static.Handler())
	for _, r := range publicRoutes(c) {
		mux.Method(r.method, r.pattern, c.Handle(limitBody(r.bodyLimit, r.handler)))
	}
	for _, r := range privateRoutes(c) {
		mux.Method(r.method, r.pattern, c.Handle(c.SignedIn(limitBody(r.bodyLimit, r.handler))))
	}
	mux.NotFound(c.Handle(c.SignedIn(handlers.Status(http.StatusNotFound, "There is nothing at this address."))))
	mux.MethodNotAllowed(c.Handle(c.SignedIn(handlers.Status(http.StatusMethodNotAllowed, "This address does not take that method."))))
	return mux
}
