package neutral

import (
	"mime"
	"net/url"
	"path"
	"slices"
	"strings"
)

// Part is a piece of a message: Media if that is set, or else Text.
type Part struct {
	Text  string
	Media *Media
}

// Blank reports whether p says nothing. Anthropic refuses such text.
func (p Part) Blank() bool { return p.Media == nil && strings.TrimSpace(p.Text) == "" }

// Text joins the text in parts.
func Text(parts []Part) string {
	var texts []string
	for _, p := range parts {
		if p.Media == nil {
			texts = append(texts, p.Text)
		}
	}
	return strings.Join(texts, "\n\n")
}

// HasMedia reports whether any of parts is an attachment.
func HasMedia(parts []Part) bool {
	return slices.ContainsFunc(parts, func(p Part) bool { return p.Media != nil })
}

// Marked returns a result's parts for a format that has no flag for failure.
func (r *Result) Marked() []Part {
	if r.Failed {
		return append([]Part{{Text: "Error:"}}, r.Parts...)
	}
	return r.Parts
}

// The media types that every format has a form for.
const (
	PDF = "application/pdf"
	// AnyImage is the type of a linked image whose address does not show its own.
	AnyImage = "image/*"
)

// Media is an attachment, given as Data or by URL.
type Media struct {
	Type string
	Data string // in standard base64
	URL  string
}

// Link returns the attachment at a web address or in a data URL. It has the
// type assumed where the address shows none.
func Link(address, assumed string) Part {
	if rest, ok := strings.CutPrefix(address, "data:"); ok {
		header, data, _ := strings.Cut(rest, ",")
		kind, _, _ := strings.Cut(header, ";")
		if !strings.HasSuffix(header, ";base64") {
			kind += " without base64"
		}
		return Part{Media: &Media{Type: kind, Data: data}}
	}
	m := &Media{Type: assumed, URL: address}
	if u, err := url.Parse(address); err == nil && assumed == AnyImage {
		if kind := mime.TypeByExtension(path.Ext(u.Path)); strings.HasPrefix(kind, "image/") {
			m.Type = kind
		}
	}
	return Part{Media: m}
}

// IsImage reports whether m is a picture.
func (m *Media) IsImage() bool { return strings.HasPrefix(m.Type, "image/") }

// Address returns m's URL, which is a data URL if m is inline.
func (m *Media) Address() string {
	if m.URL != "" {
		return m.URL
	}
	return "data:" + m.Type + ";base64," + m.Data
}

// File returns the attachment in a data URL, or in the bare base64 of a PDF.
func File(data string) Part {
	if strings.HasPrefix(data, "data:") {
		return Link(data, PDF)
	}
	return Part{Media: &Media{Type: PDF, Data: data}}
}
