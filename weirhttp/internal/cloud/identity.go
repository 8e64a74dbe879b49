package cloud

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Signature is what an AWS Signature Version 4 says about itself.
type Signature struct {
	KeyID, Region, Service string
	// At is when it was made, by the signer's clock. It is zero if that cannot be read.
	At time.Time
}

// SignatureLife is how long AWS accepts a signature.
const SignatureLife = 5 * time.Minute

// SignatureOf returns the signature of a request with these headers, if it has one.
func SignatureOf(h http.Header) (s Signature, ok bool) {
	scope, ok := strings.CutPrefix(h.Get("Authorization"), "AWS4-HMAC-SHA256 Credential=")
	if !ok {
		return s, false
	}
	parts := append(strings.SplitN(scope, "/", 5), "", "", "") // key, date, region, service and the rest
	s = Signature{KeyID: parts[0], Region: parts[2], Service: parts[3]}
	s.At, _ = time.Parse("20060102T150405Z", h.Get("X-Amz-Date")) // An error leaves it zero.
	return s, true
}

// RemoveSignature removes a signature from h, and all that goes with it.
func RemoveSignature(h http.Header) {
	for _, name := range [...]string{"Authorization", "X-Amz-Date", "X-Amz-Security-Token", "X-Amz-Content-Sha256"} {
		h.Del(name)
	}
}

// Account returns a name for the account behind a request that stays the same when a
// short-lived credential is refreshed, so that its limits and circuits do too. It returns ""
// if the credential is not of such a kind. Nothing is verified: that is the provider's job.
func Account(req *http.Request, credential string) string {
	if s, ok := SignatureOf(req.Header); ok {
		// After a prefix of four letters, an access key's id begins with the account's
		// number, in 41 bits of base32.
		if id := s.KeyID; len(id) == 20 && (id[:4] == "AKIA" || id[:4] == "ASIA") {
			return fmt.Sprint("aws ", id[4:12], id[12] >= 'A' && id[12] < 'Q')
		}
		return "aws " + s.KeyID
	}
	switch {
	case strings.HasPrefix(credential, "ya29."):
		if project := cmp.Or(PathValue(req.URL.Path, "projects"), req.Header.Get("X-Goog-User-Project")); project != "" {
			return "google " + project
		}
	case strings.HasPrefix(credential, "eyJ"):
		return subjectOf(credential)
	}
	return ""
}

// subjectOf returns the issuer and the subject of a JSON Web Token that expires, or "".
func subjectOf(token string) string {
	_, rest, _ := strings.Cut(token, ".")
	payload, _, _ := strings.Cut(rest, ".")
	claims, _ := base64.RawURLEncoding.DecodeString(payload) // An error leaves no claims.
	v := gjson.GetManyBytes(claims, "exp", "iss", "oid", "sub")
	if subject := cmp.Or(v[2].Str, v[3].Str); v[0].Exists() && subject != "" {
		return "jwt " + v[1].Str + " " + subject
	}
	return ""
}

// PathValue returns the segment that follows /key/ in a path, or "".
func PathValue(path, key string) string {
	_, rest, _ := strings.Cut(path, "/"+key+"/")
	value, _, _ := strings.Cut(rest, "/")
	return value
}
