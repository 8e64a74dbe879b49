package metrics

import (
	"io"
	"maps"
	"slices"

	dto "github.com/prometheus/client_model/go"

	"github.com/weir/weir/internal/watch"
)

// labels is names and values in turn.
type labels []string

// sheet gathers series, one subject after another. Dependencies that differ only in
// their account are one subject, and their series are merged.
type sheet struct {
	subject  labels
	subjects int // how many there have been
	families map[string]*family
}

type family struct {
	name, help string
	kind       dto.MetricType
	series     []series
	// The series from first on are those of the sheet's subject with this number.
	first, subject int
}

type series struct {
	subject, own labels
	value        float64
	histogram    *watch.Histogram
}

// about makes l the labels of the series that follow.
func (s *sheet) about(l ...string) {
	if !slices.Equal(l, s.subject) {
		s.subject, s.subjects = slices.Clone(l), s.subjects+1
	}
}

// series returns the subject's series with these labels. It lasts until the next call.
func (s *sheet) series(name, help string, kind dto.MetricType, own labels) *series {
	f := s.families[name]
	if f == nil {
		f = &family{name: name, help: help, kind: kind}
		s.families[name] = f
	}
	if f.subject != s.subjects {
		f.first, f.subject = len(f.series), s.subjects
	}
	for i := f.first; i < len(f.series); i++ {
		if slices.Equal(f.series[i].own, own) {
			return &f.series[i]
		}
	}
	if len(f.series) == cap(f.series) {
		f.series = slices.Grow(f.series, len(f.series)) // append would add only a quarter
	}
	f.series = append(f.series, series{subject: s.subject, own: slices.Clone(own)})
	return &f.series[len(f.series)-1]
}

func (s *sheet) counter(name, help string, value float64, own ...string) {
	s.series(name, help, dto.MetricType_COUNTER, own).value += value
}

func (s *sheet) gauge(name, help string, value float64, own ...string) {
	s.series(name, help, dto.MetricType_GAUGE, own).value += value
}

// worst is a gauge that is merged by taking the highest.
func (s *sheet) worst(name, help string, value float64, own ...string) {
	highest := s.series(name, help, dto.MetricType_GAUGE, own)
	highest.value = max(highest.value, value)
}

func (s *sheet) histogram(name, help string, h *watch.Histogram) {
	sum := s.series(name, help, dto.MetricType_HISTOGRAM, nil)
	if sum.histogram == nil {
		sum.histogram = new(watch.Histogram)
	}
	for i, n := range h.Buckets {
		sum.histogram.Buckets[i] += n
	}
	sum.histogram.Seconds += h.Seconds
}

// write writes the families, in the order of their names.
func (s *sheet) write(w io.Writer) error {
	var e encoder
	for _, name := range slices.Sorted(maps.Keys(s.families)) {
		if err := e.encode(w, s.families[name]); err != nil {
			return err
		}
	}
	return nil
}
