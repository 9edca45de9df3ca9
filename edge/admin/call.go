package admin

import (
	"context"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/ops"
)

// The most that a request's body may have. A client id and two filters fit the
// second, however they are escaped.
const (
	tokenBodyMax   = 4 << 10
	bodyMax        = 1280 << 10
	messageBodyMax = 8 << 20
)

// call is one request.
type call struct {
	ctx    context.Context // with the time limit
	w      http.ResponseWriter
	r      *http.Request
	access *access // nil on the socket
	role   role
	from   string
	// byCookie says that role lasts only as long as a login.
	byCookie bool

	query url.Values
	// badQuery is the first fault that the readers of parameters found.
	badQuery error

	change  string
	details []slog.Attr
}

// changes has the call logged once its outcome is known.
func (c *call) changes(what string, details ...slog.Attr) { c.change, c.details = what, details }

// destroys is changes for what may be a preview, which changes nothing and is not logged.
func (c *call) destroys(scope ops.Scope, what string, details ...slog.Attr) {
	if !scope.Preview {
		c.changes(what, details...)
	}
}

// text returns a parameter of the query, or "".
func (c *call) text(name string) string {
	if c.query == nil {
		var err error
		c.query, err = url.ParseQuery(c.r.URL.RawQuery)
		c.checkQuery("the query", err)
	}
	return c.query.Get(name)
}

func (c *call) checkQuery(name string, err error) {
	if err != nil && c.badQuery == nil {
		c.badQuery = failf(invalid, "%s: %.300v", name, err)
	}
}

func (c *call) number(name string, fallback, least, most int) int {
	text := c.text(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		c.checkQuery(name, fmt.Errorf("must be a whole number from %d to %d", least, most))
	}
	return n
}

func (c *call) flag(name string, fallback bool) bool {
	return c.either(name, "true", "false", fallback)
}

// either reads a parameter that is one of two words.
func (c *call) either(name, yes, no string, fallback bool) bool {
	text := c.text(name)
	if text != "" && text != yes && text != no {
		c.checkQuery(name, fmt.Errorf("must be %s or %s", yes, no))
	}
	return text == yes || text == "" && fallback
}

func (c *call) choice(name string, into encoding.TextUnmarshaler) {
	if text := c.text(name); text != "" {
		c.checkQuery(name, into.UnmarshalText([]byte(text)))
	}
}

// decode reads the body. A key that is not known is an error, because a misspelt
// "preview" must not become the real thing.
func (c *call) decode(request any, limit int64) error {
	decoder := json.NewDecoder(http.MaxBytesReader(c.w, c.r.Body, limit))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(request)
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		return failf(tooLarge, "the request is over %d bytes", limit)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return failf(invalid, "%s cannot be %.40s", wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:], wrong.Value)
	}
	if err != nil {
		return failf(invalid, "the body is not the JSON object that this path takes: %.200v", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return failf(invalid, "the body goes on after its JSON object")
	}
	return nil
}

// reply answers with value, unless there is an error to return instead.
func (c *call) reply(value any, err error) error {
	if err == nil {
		c.send(http.StatusOK, value)
	}
	return err
}

// replyList is reply for a list of strangers' names, which may be long and grow
// sixfold when escaped, and so are encoded one at a time. The last field of
// envelope is an empty list, which stands for items.
func replyList[T any](c *call, envelope any, items []T) error {
	const end = "]}"
	text, err := json.Marshal(envelope)
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/json")
	text = text[:len(text)-len(end)]
	for i := range items {
		if i > 0 {
			text = append(text, ',')
		}
		item, err := json.Marshal(&items[i])
		if err == nil {
			text = append(text, item...)
			_, err = c.w.Write(text)
		}
		if err != nil {
			panic(http.ErrAbortHandler) // The only way left to say that it is not whole.
		}
		text = text[:0]
	}
	_, _ = c.w.Write(append(text, end+"\n"...)) // It fails only if the client has gone.
	return nil
}

// done is reply with nothing to say.
func (c *call) done(err error) error {
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// counted is reply with a count, which is also logged.
func (c *call) counted(count ops.Count, err error) error {
	c.details = append(c.details, slog.Int64("count", count.Count))
	return c.reply(count, err)
}

func (c *call) send(status int, value any) {
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	_ = json.NewEncoder(c.w).Encode(value) // It fails only if the client has gone.
}
