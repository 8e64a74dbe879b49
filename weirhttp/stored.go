package weirhttp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/weir/weir/internal/cache/similar"
	"github.com/weir/weir/internal/dialect/hint"
	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/fallback"
	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/translate"
)

var errMiss = errors.New("no answer has been kept")

// stored is an answer from a cache, in the form that the caller asked for.
type stored struct {
	Degradation
	resp *http.Response
}

// lookUp makes a cache tier ready, by finding its answer.
func (c *call) lookUp(t *tier) (_ engine.Target, err error) {
	switch {
	case forbidsStoring(c.target.req.Header):
		err = errors.New("the request says no-store")
	case c.target.route.upstream.API.IsModel():
		t.found, err = c.findGeneration(t.Upstream)
	default:
		t.found, err = c.target.findRead()
	}
	return engine.Target{Send: func(context.Context, *engine.Attempt) engine.Reply {
		return engine.Reply{Result: policy.Result{Outcome: policy.OK}}
	}}, err
}

func (c *call) findGeneration(tier string) (*stored, error) {
	generation, err := c.generation()
	if err != nil {
		return nil, err
	}
	find, kind := c.target.findSame, Stale
	if tier == fallback.Similar {
		find, kind = func() (similar.Match, error) { return c.target.findSimilar(generation) }, Similar
	}
	match, err := find()
	if err != nil {
		return nil, err
	}
	var answer translate.Answer
	if json.Unmarshal(match.Value, &answer) != nil {
		return nil, errMiss
	}

	s := &stored{Degradation: c.target.degradation(kind)}
	s.Age, s.Question = match.Age(), match.Question
	notice := s.openingLine()
	if generation.Needs().Structured {
		notice = "" // a program will parse it
	}
	body, contentType := generation.WriteAnswer(&answer, notice)
	s.resp = newResponse(http.StatusOK, contentType, body)
	return s, nil
}

// findSame returns the entry for t's very request.
func (t *target) findSame() (similar.Match, error) {
	key, err := t.key()
	if err != nil {
		return similar.Match{}, err
	}
	entry, ok := t.route.transport.engine.Cache().Get(key, t.route.upstream.StaleFor)
	if !ok {
		return similar.Match{}, errMiss
	}
	return similar.Match{Entry: entry}, nil
}

func (t *target) findSimilar(generation *translate.Call) (similar.Match, error) {
	system, question, ok := generation.Question()
	if !ok {
		return similar.Match{}, errors.New("it answers only a single question in text, with no tools or structured output")
	}
	match, ok := similar.Find(t.route.transport.engine.Cache(), t.questionScope(system), question, t.route.upstream.StaleFor)
	if !ok {
		return match, errMiss
	}
	return match, nil
}

func (t *target) findRead() (*stored, error) {
	match, err := t.findSame()
	if err != nil {
		return nil, err
	}
	var kept keptRead
	head, body, _ := bytes.Cut(match.Value, []byte("\n"))
	if json.Unmarshal(head, &kept) != nil || kept.Header == nil || kept.Variant != variant(t.req.Header, kept.Header) {
		return nil, errMiss
	}
	s := &stored{Degradation: t.degradation(Stale), resp: newResponse(http.StatusOK, "", body)}
	s.Age = match.Age() + hint.Parse(kept.Header.Get("Age"), time.Time{}) // it may have come from a cache itself
	s.resp.Header = kept.Header
	s.resp.Header.Set("Content-Length", strconv.Itoa(len(body)))
	return s, nil
}
