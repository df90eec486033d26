package views

import "github.com/a-h/templ"

// Fragment is a part of a page that the websocket replaces.
type Fragment struct {
	ID      string
	Content templ.Component
}

// Live is all that changes on a page while it is open.
type Live struct {
	Fragments []Fragment
	// Cells holds the states of each placement map, by the map's id.
	Cells map[string]string
}

// clusterTopic keeps current every page that is not about one job.
const clusterTopic = "/live"
