package metrics

import (
	"io"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/weir/weir/internal/watch"
)

// encoder writes families in Prometheus's text format. The library's messages are
// several times the size of a series, so each family borrows those of the last.
type encoder struct {
	messages []*message
	family   dto.MetricFamily
}

// message is a dto.Metric, together with what it points to.
type message struct {
	dto.Metric
	pairs   []dto.LabelPair
	counter dto.Counter
	gauge   dto.Gauge
}

func (e *encoder) encode(w io.Writer, f *family) error {
	out := &e.family
	out.Name, out.Help, out.Type, out.Metric = &f.name, &f.help, &f.kind, out.Metric[:0]
	for i := range f.series {
		if i == len(e.messages) {
			e.messages = append(e.messages, new(message))
		}
		m, s := e.messages[i], &f.series[i]
		m.setLabels(s.subject, s.own)
		// The family's type says which of these is read.
		m.counter.Value, m.gauge.Value = &s.value, &s.value
		if m.Counter, m.Gauge = &m.counter, &m.gauge; s.histogram != nil {
			m.setHistogram(s.histogram)
		}
		out.Metric = append(out.Metric, &m.Metric)
	}
	_, err := expfmt.MetricFamilyToText(w, out)
	return err
}

func (m *message) setLabels(subject, own labels) {
	if n := (len(subject) + len(own)) / 2; len(m.pairs) < n {
		m.pairs, m.Label = make([]dto.LabelPair, n), make([]*dto.LabelPair, n)
	}
	m.Label = m.Label[:0]
	for _, l := range [...]labels{subject, own} {
		for i := 0; i < len(l); i += 2 {
			pair := &m.pairs[len(m.Label)]
			pair.Name, pair.Value = &l[i], &l[i+1]
			m.Label = append(m.Label, pair)
		}
	}
	slices.SortFunc(m.Label, func(a, b *dto.LabelPair) int { return strings.Compare(*a.Name, *b.Name) })
}

// setHistogram makes h's buckets cumulative, and points m at them.
func (m *message) setHistogram(h *watch.Histogram) {
	if m.Histogram == nil {
		buckets := make([]dto.Bucket, len(watch.Bounds))
		m.Histogram = &dto.Histogram{Bucket: make([]*dto.Bucket, len(buckets))}
		for i := range buckets {
			buckets[i].UpperBound, m.Histogram.Bucket[i] = &watch.Bounds[i], &buckets[i]
		}
	}
	for i, bucket := range m.Histogram.Bucket {
		h.Buckets[i+1] += h.Buckets[i]
		bucket.CumulativeCount = &h.Buckets[i]
	}
	m.Histogram.SampleCount, m.Histogram.SampleSum = &h.Buckets[len(watch.Bounds)], &h.Seconds
}
