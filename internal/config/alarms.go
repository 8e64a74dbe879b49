package config

import (
	"errors"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/watch"
)

func alarmKeys(a *watch.Alarms) section {
	return section{
		{"open_for", bind(&a.OpenFor, durations("a duration above 0", "it like 3m, or off for no alarm",
			func(d time.Duration) bool { return d > weir.NoWait }))},
		{"trips", bind(&a.Trips, threshold())},
		{"error_rate", bind(&a.ErrorRate, ratio())},
		{"fallback_rate", bind(&a.FallbackRate, ratio())},
		{"webhook", bind(&a.Webhook, form[string]{parseWebhook, redactWebhook})},
		{"command", alarmCommand{&a.Command}},
	}
}

// parseWebhook checks a URL and keeps it as written, since a last slash may matter.
func parseWebhook(s string) (string, error) {
	_, err := parseURL(s)
	return s, err
}

// redactWebhook keeps only the host, since a webhook's path is its password.
func redactWebhook(s string) string {
	u, err := url.Parse(s)
	if err != nil {
		return redacted
	}
	return u.Scheme + "://" + u.Host + "/" + redacted
}

// alarmCommand is a program and its arguments.
type alarmCommand struct{ field *[]string }

func (c alarmCommand) read(p place) {
	var args []string
	for _, item := range items(p.value) {
		if item.Kind != yaml.ScalarNode || isNull(item) {
			args = nil
			break
		}
		args = append(args, item.Value)
	}
	switch {
	case len(args) == 0 || args[0] == "":
		p.report(errors.New("needs a program and its arguments; write it like [/usr/local/bin/page-me, --urgent]"))
	case p.value.Kind == yaml.ScalarNode && strings.Contains(args[0], " "):
		p.report(errors.New("is not run by a shell; write it as a list, like [sh, -c, 'notify-send \"$WEIR_ALARM_TEXT\"']"))
	case filepath.Base(args[0]) != args[0] && !filepath.IsAbs(args[0]):
		p.report(errors.New("would be looked for in whichever folder an agent runs in; give the program's full path"))
	default:
		*c.field = args
	}
}

// write leaves out the arguments, which may hold a secret.
func (c alarmCommand) write() *yaml.Node {
	args := *c.field
	if len(args) == 0 {
		return nil
	}
	if len(args) > 1 {
		args = []string{args[0], redacted}
	}
	return textList(args)
}
