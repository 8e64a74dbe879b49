package metrics

import (
	"maps"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"

	"github.com/weir/weir/internal/watch"
)

// labels is names and values in turn.
type labels []string

// sheet gathers series. Dependencies that differ only in their account have the
// same labels, and are merged.
type sheet struct {
	about    labels // of the dependency at hand
	families map[string]*family
}

type family struct {
	*dto.MetricFamily
	series map[string]*dto.Metric // by their labels
}

func (s *sheet) series(name, help string, kind dto.MetricType, more labels) *dto.Metric {
	f := s.families[name]
	if f == nil {
		f = &family{&dto.MetricFamily{Name: new(name), Help: new(help), Type: new(kind)}, map[string]*dto.Metric{}}
		s.families[name] = f
	}
	all := slices.Concat(s.about, more)
	key := strings.Join(all, "\xff") // which no label holds, being UTF-8
	if m := f.series[key]; m != nil {
		return m
	}
	m := newMetric(kind, all)
	f.series[key], f.Metric = m, append(f.Metric, m)
	return m
}

// newMetric returns a series at zero.
func newMetric(kind dto.MetricType, l labels) *dto.Metric {
	m := &dto.Metric{Label: make([]*dto.LabelPair, len(l)/2)}
	for i := range m.Label {
		m.Label[i] = &dto.LabelPair{Name: &l[2*i], Value: &l[2*i+1]}
	}
	slices.SortFunc(m.Label, func(a, b *dto.LabelPair) int { return strings.Compare(a.GetName(), b.GetName()) })
	switch kind {
	case dto.MetricType_COUNTER:
		m.Counter = &dto.Counter{Value: new(float64)}
	case dto.MetricType_HISTOGRAM:
		m.Histogram = &dto.Histogram{SampleCount: new(uint64), SampleSum: new(float64), Bucket: make([]*dto.Bucket, len(watch.Bounds))}
		for i := range watch.Bounds {
			m.Histogram.Bucket[i] = &dto.Bucket{UpperBound: &watch.Bounds[i], CumulativeCount: new(uint64)}
		}
	default:
		m.Gauge = &dto.Gauge{Value: new(float64)}
	}
	return m
}

func (s *sheet) counter(name, help string, value float64, more ...string) {
	*s.series(name, help, dto.MetricType_COUNTER, more).Counter.Value += value
}

func (s *sheet) gauge(name, help string, value float64, more ...string) {
	*s.series(name, help, dto.MetricType_GAUGE, more).Gauge.Value += value
}

// worst is a gauge that is merged by taking the highest.
func (s *sheet) worst(name, help string, value float64, more ...string) {
	highest := s.series(name, help, dto.MetricType_GAUGE, more).Gauge.Value
	*highest = max(*highest, value)
}

func (s *sheet) histogram(name, help string, h *watch.Histogram) {
	sum := s.series(name, help, dto.MetricType_HISTOGRAM, nil).Histogram
	var upTo uint64
	for i, n := range h.Buckets {
		if upTo += n; i < len(sum.Bucket) {
			*sum.Bucket[i].CumulativeCount += upTo
		}
	}
	*sum.SampleSum += h.Seconds
	*sum.SampleCount += upTo
}

// sorted returns the families by name.
func (s *sheet) sorted() (all []*dto.MetricFamily) {
	for _, name := range slices.Sorted(maps.Keys(s.families)) {
		all = append(all, s.families[name].MetricFamily)
	}
	return all
}
