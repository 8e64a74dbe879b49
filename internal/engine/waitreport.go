package engine

import (
	"bytes"
	"cmp"
	"compress/flate"
	"encoding/json"
	"io"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/state"
)

// Waiting is the calls of one agent that wait for one thing. Processes report it to
// each other as JSON. Its fields are documented on weir.Waiting, to which it
// converts.
type Waiting struct {
	Agent      string    `json:"agent"`
	Dependency string    `json:"dependency"`
	Reason     string    `json:"reason"`
	Calls      int       `json:"calls"`
	Since      time.Time `json:"since"`
	Until      time.Time `json:"until,omitzero"`
}

// maxNamedWaits bounds the groups that a report names, however well they compress.
const maxNamedWaits = 256

// group merges the waits that have the same agent, dependency and reason. Once there are
// maxNamedWaits groups, further agents lose their names.
func group(waits iter.Seq[Wait]) (groups []Waiting) {
	index := map[Wait]int{}
	for w := range waits {
		key := Wait{Agent: w.Agent, Dependency: w.Dependency, Reason: w.Reason}
		if _, ok := index[key]; !ok && len(groups) >= maxNamedWaits {
			key.Agent = ""
		}
		if _, ok := index[key]; !ok {
			index[key] = len(groups)
			agent := strings.ToValidUTF8(key.Agent[:min(len(key.Agent), state.MaxName)], "")
			groups = append(groups, Waiting{agent, w.Dependency, w.Reason.String(), 0, w.Since.Round(100 * time.Millisecond), w.Until.Round(time.Second)})
		}
		groups[index[key]].Calls++
	}
	return groups
}

// A report is a byte that says whether the rest is compressed, and then a Waiting in JSON
// on each line. Compression makes room for over a hundred in place of a dozen, but takes a
// megabyte of memory, so it is used only when it is needed.
const (
	plainReport byte = iota
	compressedReport
)

// encodeReport returns groups as a report. Those that do not fit are counted without their
// agents' names.
func encodeReport(groups []Waiting) []byte {
	if len(groups) == 0 {
		return nil
	}
	var compressor *flate.Writer
	for named := min(len(groups), maxNamedWaits); ; named = named * 3 / 4 {
		rest := withoutAgents(groups[named:])
		plain := bytes.NewBuffer([]byte{plainReport})
		for _, g := range slices.Concat(groups[:named], rest[:min(len(rest), max(named, 1))]) {
			_ = json.NewEncoder(plain).Encode(g) // A time that JSON cannot hold leaves its line out.
		}
		if plain.Len() <= state.MaxReport {
			return plain.Bytes()
		}
		if compressor == nil {
			compressor, _ = flate.NewWriter(nil, flate.DefaultCompression) // The level is valid.
		}
		compressed := bytes.NewBuffer([]byte{compressedReport})
		compressor.Reset(compressed)
		_, _ = compressor.Write(plain.Bytes()[1:]) // A buffer takes every write.
		if _ = compressor.Close(); compressed.Len() <= state.MaxReport || named == 0 {
			return compressed.Bytes()
		}
	}
}

// withoutAgents merges the groups that differ only in their agent.
func withoutAgents(groups []Waiting) (merged []Waiting) {
	index := map[[2]string]int{}
	for _, g := range groups {
		key := [2]string{g.Dependency, g.Reason}
		if i, ok := index[key]; ok {
			merged[i].Calls += g.Calls
		} else {
			g.Agent, index[key] = "", len(merged)
			merged = append(merged, g)
		}
	}
	return merged
}

// decodeReport returns the groups of a report, up to any damage.
func decodeReport(report []byte) (groups []Waiting) {
	if len(report) == 0 {
		return nil
	}
	lines := io.Reader(bytes.NewReader(report[1:]))
	if report[0] == compressedReport {
		lines = flate.NewReader(lines)
	}
	for decoder := json.NewDecoder(lines); ; {
		var w Waiting
		if decoder.Decode(&w) != nil {
			return groups
		}
		groups = append(groups, w)
	}
}

// AllWaiting returns who waits in all processes, longest first.
func (e *Engine) AllWaiting() []Waiting {
	all := []Waiting{}
	for _, report := range e.store.Reports() {
		all = append(all, decodeReport(report)...)
	}
	slices.SortFunc(all, func(a, b Waiting) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Agent, b.Agent)) })
	return all
}
