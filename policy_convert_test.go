package weir

import (
	"encoding/json"
	"fmt"
	"math/rand"
	"reflect"
	"testing"
	"testing/quick"

	"github.com/weir/weir/internal/policy"
)

// The two forms of a policy have the same field names, so their JSON is equal
// only if each has every field of the other, and the conversion has copied it.
func TestPolicySurvivesConversion(t *testing.T) {
	survives := func(p Policy) bool {
		// The conversion does not tell an empty list from a nil one.
		p.Retry.On.Outcomes = append(p.Retry.On.Outcomes, Failed)
		p.Breaker.On.Outcomes = append(p.Breaker.On.Outcomes, Spent)
		return jsonOf(t, p) == jsonOf(t, p.internal()) && reflect.DeepEqual(publicPolicy(p.internal()), p)
	}
	if err := quick.Check(survives, &quick.Config{Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}
}

func jsonOf[T Policy | policy.Policy](t *testing.T, p T) string {
	t.Helper()
	text, err := json.Marshal(p)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestPublicConstantsMatchTheEngines(t *testing.T) {
	if Off != policy.Off || NoJitter != policy.NoJitter || NoWait != policy.NoWait || Forever != policy.Forever {
		t.Error("Off, NoJitter, NoWait or Forever differs from the engine's")
	}
	got := []string{
		Wait.String(), Fail.String(), Low.String(), Normal.String(), High.String(),
		OK.String(), Throttled.String(), Unavailable.String(), Failed.String(), Spent.String(), DoesNotFit.String(), CallersFault.String(),
	}
	want := []string{
		"wait", "fail", "low", "normal", "high",
		"ok", "throttled", "unavailable", "failed", "spent", "does_not_fit", "callers_fault",
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the constants are called %q, want %q", got, want)
	}
}

func TestEveryValueOfAnEnumerationHasAName(t *testing.T) {
	for n := range 256 {
		for _, v := range []fmt.Stringer{Priority(n), Outcome(n), WhenOpen(n)} {
			if v.String() == "" {
				t.Errorf("%T(%d) has no name", v, n)
			}
		}
	}
	if got := fmt.Sprint(Priority(2), Priority(-128), Outcome(9)); got != "high low Outcome(9)" {
		t.Errorf("got %q", got)
	}
}
