package rig

import (
	"strings"
	"testing"

	"github.com/gorilla/websocket"
)

// DialLive opens the websocket, and returns it or the status that refused it.
func DialLive(t *testing.T, client *Client, query string) (*websocket.Conn, int) {
	t.Helper()
	conn, response, err := new(websocket.Dialer).DialContext(t.Context(), "ws"+strings.TrimPrefix(client.URL, "http")+"/live"+query, client.Header)
	if response == nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if conn != nil {
		t.Cleanup(func() { _ = conn.Close() })
	}
	return conn, response.StatusCode
}

// ServeAlone starts a console without workers, and returns it and a client.
func ServeAlone(t *testing.T, database *Node, variables Variables, flags ...string) (*Command, *Client) {
	t.Helper()
	serve := Launch(t.Context(), t, variables, append([]string{"serve", "--coordinator", database.URL, "--listen", "127.0.0.1:0"}, flags...)...)
	return serve, NewClient(t, serve.Expect(`Ready at (\S+)`))
}

// WantExit fails the test unless a command ends with the status, and printed each text and no secret.
func WantExit(t *testing.T, command *Command, status int, texts ...string) {
	t.Helper()
	got := command.Wait()
	output := command.Stdout.String() + command.Stderr.String()
	if got != status || strings.Contains(output, Password) || strings.Contains(output, Token) {
		t.Errorf("status %d, want %d and no secret:\n%s", got, status, output)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("the output lacks %q:\n%s", text, output)
		}
	}
}

// Demo is "shardhelm demo", a client of its console and its sample database.
type Demo struct {
	*Client
	Command *Command
	DB      *DB
}

// LaunchDemo starts "shardhelm demo" in a folder, and does not wait for it.
func LaunchDemo(t *testing.T, dir, workers string) *Command {
	t.Helper()
	return Launch(t.Context(), t, Variables{"SHARDHELM_TOKEN": Token}, "demo", "--dir", dir, "--workers", workers, "--listen", "127.0.0.1:0")
}

// StartDemo returns once the demo is ready.
func StartDemo(t *testing.T, dir, workers string) Demo {
	t.Helper()
	command := LaunchDemo(t, dir, workers)
	client := NewClient(t, command.Expect(`Ready at (\S+)`))
	return Demo{Client: client, Command: command, DB: Open(t, command.Expect(`Coordinator: (\S+)`))}
}
