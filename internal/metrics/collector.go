package metrics

import (
	"io"
	"maps"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/watch"
)

// labels alternates names and values.
type labels []string

// collector gathers the series of one scrape. Consecutive dependencies with the same
// common labels, which differ only in their account, form a group whose series are
// merged.
type collector struct {
	common   labels
	group    int // the number of the present group
	families map[string]*family
}

// family is the series that have one name.
type family struct {
	name, help string
	kind       dto.MetricType
	series     []series
	// group is the last group that added to this family, and first the index of its
	// first series. Only those series need searching for one to merge with.
	first, group int
}

type series struct {
	common, own labels
	value       float64
	histogram   *weir.Histogram
}

// setCommonLabels sets the labels that all the following series have, and starts a
// new group if they have changed.
func (c *collector) setCommonLabels(l ...string) {
	if !slices.Equal(l, c.common) {
		c.common, c.group = slices.Clone(l), c.group+1
	}
}

// series returns the present group's series with this name and these labels of its
// own, and adds it if need be. The pointer is valid until the next call.
func (c *collector) series(name, help string, kind dto.MetricType, own labels) *series {
	f := c.families[name]
	if f == nil {
		f = &family{name: name, help: help, kind: kind}
		c.families[name] = f
	}
	if f.group != c.group {
		f.first, f.group = len(f.series), c.group
	}
	for i := f.first; i < len(f.series); i++ {
		if slices.Equal(f.series[i].own, own) {
			return &f.series[i]
		}
	}
	if len(f.series) == cap(f.series) {
		f.series = slices.Grow(f.series, len(f.series)) // append would add only a quarter
	}
	f.series = append(f.series, series{common: c.common, own: slices.Clone(own)})
	return &f.series[len(f.series)-1]
}

func (c *collector) counter(name, help string, value float64, own ...string) {
	c.series(name, help, dto.MetricType_COUNTER, own).value += value
}

func (c *collector) gauge(name, help string, value float64, own ...string) {
	c.series(name, help, dto.MetricType_GAUGE, own).value += value
}

// maxGauge is a gauge that is merged by taking the highest.
func (c *collector) maxGauge(name, help string, value float64, own ...string) {
	highest := c.series(name, help, dto.MetricType_GAUGE, own)
	highest.value = max(highest.value, value)
}

func (c *collector) histogram(name, help string, h *weir.Histogram) {
	sum := c.series(name, help, dto.MetricType_HISTOGRAM, nil)
	if sum.histogram == nil {
		sum.histogram = new(weir.Histogram)
	}
	for i, n := range h.Buckets {
		sum.histogram.Buckets[i] += n
	}
	sum.histogram.Seconds += h.Seconds
}

// write writes the families, in the order of their names.
func (c *collector) write(w io.Writer) error {
	var e encoder
	for _, name := range slices.Sorted(maps.Keys(c.families)) {
		if err := e.encode(w, c.families[name]); err != nil {
			return err
		}
	}
	return nil
}

// encoder writes families in Prometheus's text format, through expfmt. That takes
// protocol buffer messages, which are several times the size of a series. So the
// encoder fills one set of messages again for each family, and does not allocate
// them for a whole scrape.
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
		m.setLabels(s.common, s.own)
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

func (m *message) setLabels(common, own labels) {
	if n := (len(common) + len(own)) / 2; len(m.pairs) < n {
		m.pairs, m.Label = make([]dto.LabelPair, n), make([]*dto.LabelPair, n)
	}
	m.Label = m.Label[:0]
	for _, l := range [...]labels{common, own} {
		for i := 0; i < len(l); i += 2 {
			pair := &m.pairs[len(m.Label)]
			pair.Name, pair.Value = &l[i], &l[i+1]
			m.Label = append(m.Label, pair)
		}
	}
	slices.SortFunc(m.Label, func(a, b *dto.LabelPair) int { return strings.Compare(*a.Name, *b.Name) })
}

// setHistogram makes h's buckets cumulative, and points m at them.
func (m *message) setHistogram(h *weir.Histogram) {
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
