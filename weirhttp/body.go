package weirhttp

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/weir/weir/internal/dialect"
	"github.com/weir/weir/internal/memory"
)

// The bounds on what is held in memory.
const (
	maxModelBody          = 64 << 20 // a request to a model or its answer, compressed or not; a larger one passes unread
	uploadHead            = 64 << 10 // the part of a larger request that is read to find its model
	maxOtherRequest       = 1 << 20  // any other request; a larger one streams through and is sent only once
	maxErrorReply         = 1 << 20  // the part of an error's body that is read to classify it
	maxOtherReply         = 64 << 10 // any other reply; a larger one streams through and is not retried if cut
	defaultMaxQueuedBytes = 1 << 30  // all of them together
)

// requestBody is the body of a request, as far as weir has read it.
type requestBody struct {
	// raw is the body as the caller sent it, kept so that it can be sent again.
	raw []byte
	// text is what the dialect inspects: decompressed for a call to a model, raw
	// for an HTTP tool, and nil if there is nothing to inspect.
	text []byte
	// upload takes the place of raw for a body that is too large to keep.
	upload io.ReadCloser
	// partial says that text is only the start of a request to a model.
	partial bool
}

// readBody reads req's body. If that is an upload, it takes it out of req.
func (r *Route) readBody(req *http.Request, kind dialect.Kind, held *memory.Reservation) (body requestBody, err error) {
	switch {
	case req.Body == nil, req.Body == http.NoBody:
	case kind == dialect.Other && isDuplex(req.Header):
		body.upload, req.Body = req.Body, nil
		return body, nil
	default:
		limit, length := maxModelBody, req.ContentLength
		if kind == dialect.Other {
			limit = maxOtherRequest
		} else if length > maxModelBody {
			limit, length = uploadHead, -1
		}
		body.raw, err = held.ReadAll(req.Body, length, limit)
	}
	switch {
	case errors.Is(err, memory.ErrTooLarge):
		upload := requestBody{upload: unread(body.raw, req.Body), partial: kind.HasModel()}
		if req.Body = nil; upload.partial {
			upload.text = body.raw
		}
		return upload, nil
	case err != nil:
		return requestBody{}, err
	case !r.isModel():
		body.text = body.raw
	case kind.HasModel():
		body.text, err = r.decompress(req.Header, body.raw, maxModelBody)
		if errors.Is(err, memory.ErrFull) {
			return requestBody{}, err
		}
		body.partial = errors.Is(err, memory.ErrTooLarge)
		if body.text == nil {
			body.text = []byte{} // It is empty or undecodable. The provider will say which.
		}
	}
	return body, nil
}

// isDuplex reports whether the sender of h may wait for a reply before it ends its
// request, so that the body must pass as it arrives.
func isDuplex(h http.Header) bool {
	contentType := h.Get("Content-Type")
	return hasPrefixFold(contentType, "application/grpc") || hasPrefixFold(contentType, "application/vnd.amazon.eventstream")
}

// decompress undoes the Content-Encoding that h declares. The result counts against
// the memory budget only while it is being made, so it should not be held for long.
func (r *Route) decompress(h http.Header, body []byte, limit int) ([]byte, error) {
	name := contentEncoding(h)
	if name == "" {
		return body, nil
	}
	text, err := newDecompressor(name, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	defer text.Close()
	held := r.transport.memory.Reserve()
	defer held.Release()
	return held.ReadAll(text, -1, limit)
}

// unread puts data back in front of the body that it was read from.
func unread(data []byte, body io.ReadCloser) io.ReadCloser {
	if len(data) == 0 {
		return body
	}
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(data), body), body}
}

// maxZstdWindow bounds the memory that a zstd frame can demand.
const maxZstdWindow = 64 << 20

// contentEncoding returns the compression that h declares, or "" for none.
func contentEncoding(h http.Header) string {
	name := strings.ToLower(strings.Join(h["Content-Encoding"], ","))
	if name == "identity" {
		return ""
	}
	return name
}

// newDecompressor decompresses r, yielding data as soon as the sender has flushed it.
// Closing the result does not close r.
func newDecompressor(name string, r io.Reader) (io.ReadCloser, error) {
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
		d, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return d.IOReadCloser(), nil
	}
	return nil, errors.New("unknown content coding")
}

// canDecompress reports whether newDecompressor knows the named encoding.
func canDecompress(name string) bool {
	return slices.Contains([]string{"", "gzip", "x-gzip", "deflate", "br", "zstd"}, name)
}
