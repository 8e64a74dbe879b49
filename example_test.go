package weir_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/weir/weir"
)

// scratch opens a state of the example's own. A real program passes the zero
// Options, and so joins the user's other processes.
func scratch() (w *weir.Weir, done func()) {
	dir, err := os.MkdirTemp("", "weir")
	if err == nil {
		w, err = weir.Open(weir.Options{State: dir})
	}
	if err != nil {
		log.Fatal(err)
	}
	return w, func() { w.Close(); os.RemoveAll(dir) }
}

func ExampleDo() {
	w, done := scratch()
	defer done()
	rates := w.Dependency("rates", weir.Policy{
		Limits: weir.Limits{Requests: weir.Rate{N: 10, Per: time.Second}},
		Retry:  weir.Retry{Base: time.Millisecond},
	})

	attempts := 0
	rate, err := weir.Do(context.Background(), rates, func(context.Context) (float64, error) {
		if attempts++; attempts < 3 {
			return 0, weir.MarkTransient(errors.New("503 Service Unavailable"))
		}
		return 0.92, nil
	})
	fmt.Println(rate, err, "after", attempts, "attempts")
	// Output: 0.92 <nil> after 3 attempts
}

func ExampleRetryAfter() {
	w, done := scratch()
	defer done()
	search := w.Dependency("search", weir.Policy{Breaker: weir.Breaker{Failures: 2, Cooldown: 30 * time.Second}})

	for range 3 {
		_, err := weir.Do(context.Background(), search, func(context.Context) ([]string, error) {
			return nil, errors.New("500 Internal Server Error")
		})
		if wait, ok := weir.RetryAfter(err); ok && errors.Is(err, weir.ErrOpen) {
			fmt.Println("not sent; come back in", wait.Round(10*time.Second))
		} else {
			fmt.Println(err)
		}
	}
	// Output:
	// 500 Internal Server Error
	// 500 Internal Server Error
	// not sent; come back in 30s
}

// A currency rate falls back to the last one that any process saw.
func ExampleFirst() {
	w, done := scratch()
	defer done()
	rates := w.Dependency("The rates service", weir.Policy{})

	var outage error
	fetch := func(context.Context) (float64, error) { return 0.92, outage }
	for _, outage = range []error{nil, errors.New("connection refused")} {
		rate, err := weir.First(context.Background(),
			weir.From(rates, fetch),
			weir.Cached[float64](w, "USD/EUR", 24*time.Hour),
		)
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Printf("%v from %s, degraded: %v\n", rate.Value, rate.Source, rate.Degraded)
	}
	// Output:
	// 0.92 from The rates service, degraded: false
	// 0.92 from cache, degraded: true
}

// An answer goes out without its weather, and says so.
func ExampleGather() {
	w, done := scratch()
	defer done()

	var (
		flights weir.Answer[[]string]
		celsius weir.Answer[float64]
	)
	got, err := weir.Gather(context.Background(),
		weir.Into(&flights, "flights", weir.From(w.Dependency("flights", weir.Policy{}), func(context.Context) ([]string, error) {
			return []string{"07:40", "18:15"}, nil
		})),
		weir.Into(&celsius, "the weather", weir.From(w.Dependency("weather", weir.Policy{}), func(context.Context) (float64, error) {
			return 0, errors.New("connection refused")
		})),
	)
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println("Flights:", flights.Value)
	fmt.Println(got.Notice)
	// Output:
	// Flights: [07:40 18:15]
	// This answer lacks the weather, which could not be had just now.
}
