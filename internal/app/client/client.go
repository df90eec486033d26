// Package client talks to a running console, for the command line.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"

	"github.com/shardhelm/shardhelm/internal/verdict"
)

// Client is one console, and the token for it.
type Client struct {
	base, token string
	http        *http.Client
}

// New checks the console's URL. The caller must close the client.
func New(base, token string) (*Client, error) {
	parsed, err := url.Parse(base)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil {
		// It is not quoted: it may be a database's URL, given by mistake.
		return nil, errors.New("the console's URL must look like http://127.0.0.1:8080")
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true}
	return &Client{base: strings.TrimSuffix(base, "/"), token: token, http: &http.Client{Transport: transport}}, nil
}

// Close closes the client's connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// URL returns the address of a path.
func (c *Client) URL(path string) string { return c.base + path }

// Error is the console's answer to a request that it did not carry out.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
	verdict.Verdict
}

func (e *Error) Error() string { return e.Message }

// Form is what a request sends.
type Form struct {
	Fields url.Values
	Files  []File
}

// File is sent in the field "file".
type File struct {
	Name    string
	Content []byte
}

// Get fetches a path.
func Get[T any](ctx context.Context, c *Client, path string) (answer T, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL(path), nil)
	if err != nil {
		return answer, err
	}
	return send[T](c, request)
}

// Post sends a form.
func Post[T any](ctx context.Context, c *Client, path string, form Form) (answer T, err error) {
	var body bytes.Buffer
	parts := multipart.NewWriter(&body)
	if err := form.write(parts); err != nil {
		return answer, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL(path), &body)
	if err != nil {
		return answer, err
	}
	request.Header.Set("Content-Type", parts.FormDataContentType())
	return send[T](c, request)
}

func (f Form) write(parts *multipart.Writer) error {
	for field, values := range f.Fields {
		for _, value := range values {
			if err := parts.WriteField(field, value); err != nil {
				return err
			}
		}
	}
	for _, file := range f.Files {
		part, err := parts.CreateFormFile("file", file.Name)
		if err != nil {
			return err
		}
		if _, err := part.Write(file.Content); err != nil {
			return err
		}
	}
	return parts.Close()
}

func send[T any](c *Client, request *http.Request) (answer T, err error) {
	request.Header.Set("Accept", "application/json")
	request.Header.Set("Authorization", "Bearer "+c.token)
	response, err := c.http.Do(request)
	if err != nil {
		return answer, fmt.Errorf("cannot reach the console: %w", err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return answer, fmt.Errorf("read the console's answer: %w", err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		failure := &Error{Status: response.StatusCode}
		if json.Unmarshal(body, failure) != nil || failure.Message == "" {
			failure.Message = c.base + " answered " + response.Status
		}
		return answer, failure
	}
	if err := json.Unmarshal(body, &answer); err != nil {
		return answer, fmt.Errorf("%s does not answer like a console: %w", c.base, err)
	}
	return answer, nil
}
