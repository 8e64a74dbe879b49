package weirtest

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// This file verifies AWS Signature Version 4 from its specification, and not with AWS's
// library, which is what weir signs with.

// signature is the parts of an Authorization header.
type signature struct {
	keyID, scope, headers, digest string
}

func readSignature(r *http.Request) (s signature) {
	fields, ok := strings.CutPrefix(r.Header.Get("Authorization"), "AWS4-HMAC-SHA256 ")
	if !ok {
		return s
	}
	for field := range strings.SplitSeq(fields, ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(field), "="); name {
		case "Credential":
			s.keyID, s.scope, _ = strings.Cut(value, "/")
		case "SignedHeaders":
			s.headers = value
		case "Signature":
			s.digest = value
		}
	}
	return s
}

// checkSignature returns why Bedrock would refuse r, whose body has been read into req.
func (p *Provider) checkSignature(r *http.Request, req *Request) error {
	if p.config.AWSSecret == "" || req.Cloud != Bedrock {
		return nil
	}
	s, date := readSignature(r), r.Header.Get("X-Amz-Date")
	signed, err := time.Parse("20060102T150405Z", date)
	if err != nil || s.digest == "" {
		return errors.New("missing authentication token")
	}
	if time.Since(signed).Abs() > 5*time.Minute {
		return fmt.Errorf("signature expired: %s is over five minutes from now", date)
	}
	key := []byte("AWS4" + p.config.AWSSecret)
	for part := range strings.SplitSeq(s.scope, "/") {
		key = keyedHash(key, part)
	}
	text := strings.Join([]string{"AWS4-HMAC-SHA256", date, s.scope, hexHash([]byte(canonicalRequest(r, s.headers, req.Body)))}, "\n")
	if hex.EncodeToString(keyedHash(key, text)) != s.digest || !strings.Contains(s.headers, "host") && !strings.Contains(s.headers, ":authority") {
		return errors.New("the request signature we calculated does not match the signature you provided")
	}
	return nil
}

func canonicalRequest(r *http.Request, signedHeaders string, body []byte) string {
	escape := func(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }
	path := strings.ReplaceAll(escape(r.URL.EscapedPath()), "%2F", "/") // It is escaped a second time.
	lines := []string{r.Method, path, strings.ReplaceAll(r.URL.Query().Encode(), "+", "%20")}
	for name := range strings.SplitSeq(signedHeaders, ";") {
		value := strings.Join(r.Header.Values(name), ",")
		switch name {
		case "host", ":authority":
			value = r.Host
		case "content-length":
			value = strconv.FormatInt(r.ContentLength, 10)
		}
		lines = append(lines, name+":"+strings.Join(strings.Fields(value), " "))
	}
	return strings.Join(append(lines, "", signedHeaders, hexHash(body)), "\n")
}

func keyedHash(key []byte, text string) []byte {
	h := hmac.New(sha256.New, key)
	h.Write([]byte(text))
	return h.Sum(nil)
}

func hexHash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
