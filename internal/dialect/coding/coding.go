// Package coding undoes the content codings of HTTP.
package coding

import (
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

// ErrUnknown means that a body is in a coding that this package cannot read.
var ErrUnknown = errors.New("unknown content coding")

// maxWindow bounds the memory that a zstd frame can demand.
const maxWindow = 64 << 20

// Of returns the coding that h declares, or "" for none.
func Of(h http.Header) string {
	name := strings.ToLower(strings.Join(h["Content-Encoding"], ","))
	if name == "identity" {
		return ""
	}
	return name
}

// NewReader decodes r, yielding data as soon as the sender has flushed it.
// Closing the result does not close r.
func NewReader(name string, r io.Reader) (io.ReadCloser, error) {
	switch name {
	case "":
		return io.NopCloser(r), nil
	case "gzip", "x-gzip":
		return gzip.NewReader(r)
	case "deflate":
		return zlib.NewReader(r)
	case "br":
		return io.NopCloser(brotli.NewReader(r)), nil
	case "zstd":
		d, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return d.IOReadCloser(), nil
	}
	return nil, ErrUnknown
}

// Known reports whether NewReader can decode the named coding.
func Known(name string) bool {
	return slices.Contains([]string{"", "gzip", "x-gzip", "deflate", "br", "zstd"}, name)
}
