package admin

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
)

// ErrNotRunning is in Dial's error when nothing listens on the socket.
var ErrNotRunning = errors.New("no broker is running")

// Client calls the API of the broker that has a data directory, through its socket.
type Client struct {
	transport *http.Transport
}

// Dial finds the broker in the first of the directories that has one.
func Dial(ctx context.Context, dirs ...string) (*Client, error) {
	for _, dir := range dirs {
		conn, err := dialSocket(ctx, dir)
		switch {
		case err == nil:
			conn.Close()
			return &Client{&http.Transport{
				DialContext:           func(ctx context.Context, _, _ string) (net.Conn, error) { return dialSocket(ctx, dir) },
				ResponseHeaderTimeout: writeTimeout,
			}}, nil
		case errors.Is(err, fs.ErrPermission):
			return nil, fmt.Errorf("this user may not open %s in %s; use sudo, or the user that the broker runs as", socketName, dir)
		case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, syscall.ENOTDIR):
			return nil, err
		}
	}
	return nil, fmt.Errorf("%w in %s; start it with 'limpet run', or point to it with --config or --data", ErrNotRunning, strings.Join(dirs, " or "))
}

// Get returns the JSON at a path under /api/v1. A refusal is an *Error.
func (c *Client) Get(ctx context.Context, path string, query url.Values) ([]byte, error) {
	return readAll(c.Open(ctx, path, query))
}

// Open is Get for an answer that is read as it comes.
func (c *Client) Open(ctx context.Context, path string, query url.Values) (io.ReadCloser, error) {
	return c.do(ctx, http.MethodGet, path+"?"+query.Encode(), nil)
}

// Post sends request as JSON, and returns the answer's, which may be empty.
func (c *Client) Post(ctx context.Context, path string, request any) ([]byte, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	return readAll(c.do(ctx, http.MethodPost, path, body))
}

// Watch calls handle with each event of /watch until that fails or ctx ends.
func (c *Client) Watch(ctx context.Context, query url.Values, handle func(event string, data []byte) error) error {
	body, err := c.Open(ctx, "/watch", query)
	if err != nil {
		return err
	}
	defer body.Close()
	var event string
	for lines := bufio.NewReader(body); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return errors.New("the broker has stopped, or gave up on a reader that had stopped reading")
		}
		switch field, value, _ := bytes.Cut(bytes.TrimSpace(line), []byte(": ")); string(field) {
		case "event":
			event = string(value)
		case "data":
			if err := handle(event, value); err != nil {
				return err
			}
		}
	}
}

func (c *Client) do(ctx context.Context, method, target string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://localhost"+apiPrefix+target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("the broker did not answer: %w", err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer response.Body.Close()
	refusal := &Error{Message: "the broker answered " + response.Status}
	_ = json.NewDecoder(response.Body).Decode(refusal) // The status will do if this fails.
	return nil, refusal
}

func readAll(body io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}
