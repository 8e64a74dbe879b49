package weir

import (
	"context"
	"errors"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// Part is one piece of a larger answer. [Into] makes one.
type Part struct {
	name string
	// fetch gets the part. It returns a function that stores the result, so that a
	// part which comes too late does not touch the caller's Answer.
	fetch func(context.Context) (deliver func() (notice string, err error))
}

// Into is a part that puts in dst what [First] makes of sources. name is what a
// user would call it, such as "the weather".
func Into[T any](dst *Answer[T], name string, sources ...Source[T]) Part {
	return Part{name, func(ctx context.Context) func() (string, error) {
		a, err := First(ctx, sources...)
		return func() (string, error) {
			*dst = a
			return a.Notice, err
		}
	}}
}

// Gathered says what an answer made of parts lacks.
type Gathered struct {
	// Missing has an error for each part that gave nothing, under the part's name.
	Missing []*SourceError
	// Notice is a few sentences for the user on what is missing or degraded, or
	// empty if nothing is.
	Notice string
}

// Gather fetches parts at the same time, and makes do with those that it gets.
// It returns once all have ended or ctx is done, and touches no part's Answer
// after that. It returns an error only if every part is missing.
func Gather(ctx context.Context, parts ...Part) (Gathered, error) {
	type fetched struct {
		index   int
		deliver func() (string, error)
	}
	done := make(chan fetched, len(parts))
	for i, p := range parts {
		go func() { done <- fetched{i, p.fetch(ctx)} }()
	}
	deliveries := make([]func() (string, error), len(parts))
	for pending := len(parts); pending > 0 && (ctx.Err() == nil || len(done) > 0); {
		select {
		case f := <-done:
			deliveries[f.index] = f.deliver
			pending--
		case <-ctx.Done():
		}
	}

	var (
		g                Gathered
		missing, notices []string
		errs             []error
	)
	for i, deliver := range deliveries {
		notice, err := "", context.Cause(ctx)
		if deliver != nil {
			notice, err = deliver()
		}
		if err != nil {
			e := &SourceError{parts[i].name, err}
			g.Missing, missing, errs = append(g.Missing, e), append(missing, e.Source), append(errs, e)
		} else if notice != "" {
			notices = append(notices, notice)
		}
	}
	if len(missing) > 0 {
		notices = append(notices, "This answer lacks "+english.WordSeries(missing, "and")+", which could not be had just now.")
	}
	g.Notice = strings.Join(notices, " ")
	if len(missing) < len(parts) {
		return g, nil
	}
	return g, errors.Join(errs...)
}
