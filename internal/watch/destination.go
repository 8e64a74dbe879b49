package watch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"
)

// headline is e's text for someone who has no other context.
func headline(e *Event) string {
	if e.Kind == Cleared {
		return "weir all clear: " + e.Text
	}
	return "weir alarm: " + e.Text
}

// notice is e as a destination gets it, with the given text.
func notice(e Event, text string) *bytes.Reader {
	e.Text = text
	data, _ := json.Marshal(e) // Strings always encode.
	return bytes.NewReader(append(data, '\n'))
}

// webhook is a URL. All of it but the host is as good as a password.
type webhook string

func (w webhook) send(ctx context.Context, e *Event) (again bool, err error) {
	// Slack takes a name such as <!channel> for markup, and these escapes for text.
	text := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(headline(e))
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, string(w), notice(*e, text))
	if err != nil {
		return false, errors.New("the webhook is not a URL")
	}
	req.Header.Set("Content-Type", "application/json")
	req.Close = true
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if err != nil {
		return true, fmt.Errorf("webhook: %w", err)
	}
	resp.Body.Close()
	if status := resp.StatusCode; status >= http.StatusMultipleChoices {
		again = status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
		return again, fmt.Errorf("the webhook answered %d", status)
	}
	return false, nil
}

// command is a program and its arguments, to which nothing is ever added.
type command []string

// send never asks for another try, since a command that failed may have done its work.
func (c command) send(ctx context.Context, e *Event) (again bool, err error) {
	cmd := exec.CommandContext(ctx, c[0], c[1:]...)
	cmd.Stdin, cmd.WaitDelay = notice(*e, headline(e)), time.Second
	cmd.Env = append(os.Environ(),
		"WEIR_ALARM="+e.Alarm, "WEIR_ALARM_KIND="+string(e.Kind),
		"WEIR_ALARM_DEPENDENCY="+e.Dependency, "WEIR_ALARM_TEXT="+headline(e))
	if err := cmd.Run(); err != nil {
		return false, fmt.Errorf("%s: %w", c[0], err)
	}
	return false, nil
}
