package drill

import (
	"cmp"
	"crypto/rand"
	"errors"
	"net/url"
	"strings"
)

// ScratchIn returns the URL of a new, empty state in the Redis at rawURL.
func ScratchIn(rawURL string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(rawURL))
	if err != nil {
		return "", errors.New("the Redis URL is malformed") // err would quote its password
	}
	query := u.Query()
	query.Set("prefix", cmp.Or(query.Get("prefix"), "weir")+"-drill-"+rand.Text())
	u.RawQuery = query.Encode()
	return u.String(), nil
}
