package translate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weir/weir/internal/rawjson"
	"github.com/weir/weir/internal/translate/neutral"
	"github.com/weir/weir/internal/translate/profile"
	"github.com/weir/weir/internal/translate/schema"
)

// modestCap is the most output that is asked of a model whose limit is unknown.
// Agents ask for all that their own model can write, which others refuse.
const modestCap = 16384

// fit returns a copy of source that any format's writer can take as it is: its
// tools are plain functions with legal names, its calls have legal ids and
// objects for arguments, and its conversation opens with the user.
func fit(source *neutral.Request, format Format, p profile.Profile) (*neutral.Request, toolNames, error) {
	if err := check(source); err != nil {
		return nil, toolNames{}, err
	}
	r := *source
	names := toolNames{flat: map[neutral.Name]string{}, tools: map[string]neutral.Tool{}}
	if err := fitTools(&r, &names); err != nil {
		return nil, names, err
	}
	fitTurns(&r, &names, p.IDs())

	r.MaxOutput = min(r.MaxOutput, cmp.Or(p.MaxOutput, modestCap))
	if r.MaxOutput == 0 && p.MaxOutput < modestCap {
		r.MaxOutput = p.MaxOutput // a small local model may otherwise write until its context is full
	}
	if p.FixedSampling() {
		r.Temperature, r.TopP = nil, nil
	}
	switch anyJSON := r.Output != nil && r.Output.Schema == ""; {
	case anyJSON && format != Messages: // OpenAI refuses this mode unless the prompt asks too
		r.System = append(slices.Clip(r.System), "Answer in JSON.")
	case anyJSON && len(r.Tools) == 0: // Messages has no such mode, but a call's arguments are JSON
		names.answer = names.add(neutral.Tool{Name: neutral.Name{Name: "answer"}})
		r.Tools = []neutral.Tool{{
			Name: neutral.Name{Name: names.answer}, Description: "Gives the answer, as a JSON object.", Schema: `{"type":"object"}`,
		}}
		r.Output, r.Choice = nil, neutral.Choice{Mode: neutral.Required, Serial: true}
	}
	return &r, names, nil
}

// check refuses what no other format can take.
func check(r *neutral.Request) error {
	switch {
	case r.Obstacle != "":
		return neutral.Unfitf("%s", r.Obstacle)
	case len(r.Extras) > 0 && len(r.Tools) == 0 && r.Choice.Mode != neutral.None:
		return neutral.Unfitf("the provider's own tool %.40q", r.Extras[0])
	case r.Unresolved():
		return neutral.Unfitf("a tool call that has no result")
	case r.Prefilled():
		return neutral.Unfitf("the start of an answer to continue")
	case len(r.Turns)+len(r.System) == 0:
		return neutral.Unfitf("an empty conversation")
	}
	for m := range r.Media {
		switch m.Type {
		case "image/png", "image/jpeg", "image/gif", "image/webp", neutral.AnyImage, neutral.PDF:
		default:
			return neutral.Unfitf("an attachment of type %.40q", m.Type)
		}
	}
	return nil
}

// fitTools meets a choice of some tools by offering no others, which works
// alike in every format.
func fitTools(r *neutral.Request, names *toolNames) error {
	offered := r.Tools
	r.Tools = nil
	for _, t := range offered {
		flat := neutral.Tool{Name: neutral.Name{Name: names.add(t)}, Description: t.Description, Schema: neutral.InputSchema}
		if !t.Freeform {
			flat.Schema = schema.Arguments(t.Schema)
			flat.Strict = t.Strict && schema.IsStrict(flat.Schema)
		}
		chosen := func(n neutral.Name) bool { return n == t.Name || n.Space == "" && n.Name == t.Name.Name }
		if len(r.Choice.Only) == 0 || slices.ContainsFunc(r.Choice.Only, chosen) {
			r.Tools = append(r.Tools, flat)
		}
	}
	if r.Choice.Mode == neutral.Required && len(r.Tools) == 0 {
		return neutral.Unfitf("a forced call of a tool that is not the caller's own")
	}
	return nil
}

func fitTurns(r *neutral.Request, names *toolNames, ids *profile.IDs) {
	r.Turns = slices.Clone(r.Turns)
	for i := range r.Turns {
		calls := slices.Clone(r.Turns[i].Calls)
		for j, c := range calls {
			calls[j] = &neutral.Call{ID: ids.New(c.ID), Tool: neutral.Name{Name: names.of(c.Tool)}, Arguments: arguments(c), Result: c.Result}
		}
		r.Turns[i].Calls = calls
	}
	opening := "(The conversation begins.)"
	if len(r.Turns) == 0 {
		opening, r.System = r.Instructions(), nil
	}
	if len(r.Turns) == 0 || r.Turns[0].Role != neutral.User {
		r.Turns = slices.Insert(r.Turns, 0, neutral.Turn{Parts: []neutral.Part{{Text: opening}}})
	}
}

// arguments returns a call's arguments as an object, even those that a model
// once got wrong.
func arguments(c *neutral.Call) string {
	switch {
	case !c.Freeform && strings.TrimSpace(c.Arguments) == "":
		return "{}"
	case !c.Freeform && rawjson.IsObject(c.Arguments):
		return c.Arguments
	}
	return neutral.WrapInput(c.Arguments)
}
