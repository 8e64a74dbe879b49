package main

import (
	"io"
	"strings"
	"testing"

	"github.com/weir/weir/internal/drill"
)

func TestReportNamesEachMissOfWeirsAndNoOneElses(t *testing.T) {
	rows, err := chooseRows(nil)
	if err != nil {
		t.Fatal(err)
	}
	result := func(name string, weirs int, bad float64) drill.Result {
		return drill.Result{
			Name: name, Weirs: weirs, Slowest: 3 + 3*bad, Disclosed: 10 - int(bad), UrgentWait: new(bad), AllowanceUsed: new(0.98 - bad),
			ProviderStats: drill.ProviderStats{Seconds: 1 + bad, FellBack: new(10), RefusedPer100: new(9 * bad), ReachedDead: new(15 + int(bad)), Recovery: new(5 + bad)},
		}
	}
	results := map[string][]drill.Result{}
	for _, r := range rows {
		results[r.Name] = []drill.Result{result("plain", 0, 0), result("peer", 0, 1), result("good", 1, 0)}
	}
	if err := report(io.Discard, rows, results); err != nil {
		t.Fatal(err)
	}

	want := 0
	for _, r := range rows {
		results[r.Name] = append(results[r.Name], result("slow", 4, 1), drill.Result{Name: "lossy", Weirs: 32, Failed: 1})
		want += len(r.targets) + 1
	}
	if err := report(io.Discard, rows, results); err == nil || strings.Count(err.Error(), "\n") != want {
		t.Errorf("want %d misses, got %v", want, err)
	}
}
