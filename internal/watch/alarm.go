package watch

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/policy"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/internal/words"
)

const (
	// tripWindow is the time within which trips are counted.
	tripWindow = 15 * time.Minute
	// leastForAlarm is the fewest failures or fallbacks that make a rate.
	leastForAlarm = 10
	// forgotten is how long after its last use an open circuit troubles nobody.
	forgotten = 15 * time.Minute

	stateAlarm = "state"
)

// facts is what the rules know of a dependency.
type facts struct {
	view   policy.View
	idle   time.Duration
	recent *Totals
	trips  uint64 // in tripWindow
}

// A rule is one kind of alarm. It is raised when its measure reaches the
// threshold, and cleared when that falls below half of it.
type rule struct {
	name           string
	trouble, clear string // follow the dependency's name
	threshold      func(*Alarms) float64
	// measure also says, if it is enough to raise an alarm on, what it found.
	measure func(f *facts, threshold float64) (value float64, finding string)
}

// rules is indexed by the word of a cell that holds each alarm.
var rules = [...]rule{
	{"open", "is down", "is back", openThreshold, measureOpen},
	{"spent", "has no credit or quota left", "has credit and quota again", func(*Alarms) float64 { return 1 }, measureSpent},
	{"trips", "keeps tripping", "has stopped tripping", func(a *Alarms) float64 { return float64(a.Trips) }, measureTrips},
	{"error_rate", "has a high error rate", "has a low error rate again", func(a *Alarms) float64 { return a.ErrorRate }, measureErrors},
	{"fallback_rate", "falls back too often", "seldom falls back now", func(a *Alarms) float64 { return a.FallbackRate }, measureFallbacks},
}

var _ [state.Words - len(rules)]struct{}

func openThreshold(a *Alarms) float64 { return min(a.OpenFor.Seconds(), policy.Off) }

func measureOpen(f *facts, threshold float64) (float64, string) {
	v := &f.view
	switch {
	case v.State == policy.Closed:
		return 0, ""
	case v.Verdict.Reason != policy.Outage, v.Cause == policy.OK, f.idle.Seconds() > forgotten.Seconds()+threshold:
		return math.Inf(1), "" // It is held by hand, has its own alarm, or is forgotten.
	case v.Lasted.Seconds() < threshold:
		return math.Inf(1), ""
	}
	return math.Inf(1), "its circuit has been open for " + words.Duration(v.Lasted) + lastAnswer(v)
}

func measureSpent(f *facts, _ float64) (float64, string) {
	v := &f.view
	switch {
	case v.State == policy.Closed || v.Cause != policy.Spent:
		return 0, ""
	case f.idle > forgotten:
		return 1, ""
	case v.Verdict.Futile:
		return 1, "the provider gave no time for its return" + lastAnswer(v)
	}
	return 1, "it is due back in " + words.Duration(v.Verdict.AtLeast) + lastAnswer(v)
}

func lastAnswer(v *policy.View) string {
	if v.Verdict.Status == 0 {
		return ""
	}
	return fmt.Sprintf(" (status %d)", v.Verdict.Status)
}

func measureTrips(f *facts, _ float64) (float64, string) {
	return float64(f.trips), words.Count(f.trips, "trip") + " in " + words.Duration(tripWindow)
}

// measureErrors leaves out throttles, which pacing deals with. While a circuit
// has lately been open it raises nothing, so that one outage is one alarm.
func measureErrors(f *facts, _ float64) (float64, string) {
	c := f.recent.counts()
	bad, all, what := f.recent.faults(), c.Attempts, "attempts"
	if share(c.FailedCalls, c.Calls) > share(bad, all) && c.FailedCalls >= leastForAlarm {
		bad, all, what = c.FailedCalls, c.Calls, "calls"
	}
	if bad < leastForAlarm || f.view.State != policy.Closed || f.recent[openMicroseconds] > 0 {
		return share(bad, all), ""
	}
	return share(bad, all), fmt.Sprintf("%d of %d %s failed in %s", bad, all, what, words.Duration(Recent))
}

func measureFallbacks(f *facts, _ float64) (float64, string) {
	c := f.recent.counts()
	if c.Fallbacks < leastForAlarm {
		return share(c.Fallbacks, c.Calls), ""
	}
	return share(c.Fallbacks, c.Calls), fmt.Sprintf("another tier answered %d of %d calls in %s", c.Fallbacks, c.Calls, words.Duration(Recent))
}

// alarmWord is zero while an alarm is clear. Otherwise it holds the second at
// which it was raised, and the threshold by which: processes may differ in their
// settings, and one must not clear what another would raise again.
type alarmWord uint64

func newAlarmWord(now policy.Instant, threshold float64) alarmWord {
	return alarmWord(TimeOf(now).Unix())<<32 | alarmWord(math.Float32bits(float32(threshold)))
}

func (w alarmWord) since() time.Time   { return time.Unix(int64(w>>32), 0) }
func (w alarmWord) threshold() float64 { return float64(math.Float32frombits(uint32(w))) }

// judge returns what w should become, and if that is a change, the event that tells of it.
func (r *rule) judge(a *Alarms, l state.Label, w alarmWord, f *facts, now policy.Instant) (to alarmWord, e Event) {
	threshold := r.threshold(a)
	value, finding := r.measure(f, threshold)
	switch {
	case w != 0 && value < w.threshold()/2:
		lasted := TimeOf(now).Sub(w.since()).Truncate(time.Second)
		e = About(l, Cleared, r.clear+", "+words.Duration(max(lasted, time.Second))+" after the alarm")
	case w == 0 && finding != "" && value >= threshold && threshold != policy.Off:
		to, e = newAlarmWord(now, threshold), About(l, Raised, r.trouble+": "+finding)
	default:
		return w, e
	}
	e.Alarm = r.name
	return to, e
}

// A kind of alarm is an index of rules, or else stateKind.
const (
	stateKind  = len(rules)
	alarmKinds = stateKind + 1
)

// kindOf counts an alarm that only a later release knows as the state's, which
// nobody can turn off.
func kindOf(name string) int {
	if i := slices.IndexFunc(rules[:], func(r rule) bool { return r.name == name }); i >= 0 {
		return i
	}
	return stateKind
}

// wants reports whether a has left that kind of alarm on.
func (a *Alarms) wants(kind int) bool {
	return kind == stateKind || rules[kind].threshold(a) != policy.Off
}

// Alarm is an alarm that has been raised and not yet cleared.
type Alarm struct {
	// Name is open, spent, trips, error_rate, fallback_rate or state.
	Name       string    `json:"alarm"`
	Text       string    `json:"text"`
	Dependency string    `json:"dependency,omitempty"`
	Account    string    `json:"account,omitempty"`
	Since      time.Time `json:"since,omitzero"`
}

// AlarmsOf returns the alarms that stand on c.
func AlarmsOf(c state.Cell) (alarms []Alarm) {
	for i := range rules {
		if w := alarmWord(c.Word(state.Word(i))); w != 0 {
			e := About(c.Label(), Raised, rules[i].trouble)
			alarms = append(alarms, Alarm{rules[i].name, e.Text, e.Dependency, e.Account, w.since()})
		}
	}
	return alarms
}

// StateAlarm returns the alarm that stands while a store has this problem.
func StateAlarm(problem error) Alarm { return Alarm{Name: stateAlarm, Text: problem.Error()} }
