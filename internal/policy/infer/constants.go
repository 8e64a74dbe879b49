package infer

import "time"

// life is how long a limit is remembered that is neither hit nor waited for.
const life = 15 * time.Minute

// Scores. Evidence is the natural logarithm of a likelihood ratio.
const (
	// someEvidence, a ratio of 20, is enough to keep a limit that governs already.
	someEvidence = 3.0
	// strongEvidence, a ratio of 1,000, takes its place after trustedTrials have failed.
	strongEvidence, trustedTrials = 7.0, 3
	// switchMargin keeps candidates that predict about as well from taking turns.
	switchMargin = 2.0
	// scoreKept fades the scores at each throttle, so that they cover about twenty.
	scoreKept = 0.95
	// scoredInDrought is how many throttles of one drought are scored.
	scoredInDrought = 3
	// capConfirmations is how many hits in a row a cap must foresee to be believed.
	capConfirmations = 2
)

// Random refusals.
const (
	// leastShare is always put down to chance, so one throttle alone is no limit.
	leastShare = 0.005
	// mostShare is the most that ever is, so that a flood of throttles shows a limit.
	mostShare = 0.65
	// tolerableShare is few enough for a candidate to be believed before it is proved.
	// The bold tests of a rate then find out whether there is a limit at all.
	tolerableShare = 0.03
	// limitSurprise is the evidence against chance at which throttles are a limit. It is
	// reached by accident about once in 10,000 attempts.
	limitSurprise = 8.0
	// runSurprise is enough for throttles in a row, where a limit is suspected already.
	runSurprise = 5.0
	// A trial comes after firstTrial throttles, and each that does not help puts the next
	// off by a factor of trialGrowth, up to latestTrial. Rounded up, that is 1, 1, 2, 3, 4, 5, 8…
	firstTrial, trialGrowth, latestTrial = 0.65, 1.5, 64
	// probation is how many hits a new limit has in which to prove itself. A real one
	// takes four to six to be measured well enough to predict the next.
	probation = 8
	// A limit that is hit after cleanRun accepted attempts gets measuringHits on trust.
	cleanRun, measuringHits = 16, 6
	// mostFalls is how many times in a row an unproved rate may fall. A real one falls
	// once from the first guess, and perhaps once more from a short measurement.
	mostFalls = 3
	// helpedEvidence is the evidence at which a run with no throttle shows that pacing helps.
	helpedEvidence = 4.5
	// chanceMemory is about how many attempts the share of random refusals is measured on.
	chanceMemory = 300
	// chanceWatched is for how many attempts after a throttle a second one could matter.
	chanceWatched = 16
	// outgrown is by how many times an unproved limit is exceeded before it is set aside.
	outgrown = 8
	// longestTrial is the most calls for which a trial holds the pace down.
	longestTrial = 40
)

// Hits and hints.
const (
	// roundedHint is what any short wait becomes in a header of whole seconds.
	roundedHint = time.Second
	// shortDrought is how many rests, each twice the last, such a wait can cover.
	shortDrought = 4
	// longestCapHint is the longest hint that a cap is expected to give.
	longestCapHint = 5 * time.Second
	// longestRoundTrip bounds the time that a refusal is expected to take.
	longestRoundTrip = time.Second
	// Hits that are fewer than roundTripsToSettle apart would be measured mostly on
	// attempts whose fate is not known yet, so sending stops until it is.
	roundTripsToSettle = 16

	// firstIdle is the first wait of the SDKs' own backoff, and longestIdle is twice
	// the longest window that is looked for.
	firstIdle, longestIdle = 500 * time.Millisecond, 2 * time.Minute
	// longestRest is the longest stop between attempts that are all refused. Past
	// that, the circuit takes over.
	longestRest = 2 * time.Second
	// longestMinuteRest takes its place under a minute, whose allowance keeps.
	longestMinuteRest = 12 * time.Second
	// longDroughtCalls is how many calls' time a drought lasts before it shows a
	// window. A bucket's lasts for one, or for a few if that call is a large one.
	longDroughtCalls = 4
	// nearlyFull is the share of a minute's size from which it accounts for a hit.
	nearlyFull = 0.9
)

// Tests of a limit.
const (
	// longestCycle is the most calls from one test to the next. Each test ends in a
	// throttle, so this sets their share under a steady limit.
	longestCycle = 300
	// longestCycleTime bounds that in time, so that a slow rate is not left untested.
	longestCycleTime = 2 * time.Minute
	// pauseShare is the share of the time that tests may lose to hints.
	pauseShare = 1.0 / 30
	// rateSlack is how many calls past the measured rate it takes to be throttled:
	// the one that is saved up after a hit, and half of one for rounding.
	rateSlack = 1.5
	// steepestRise is the most that the pace rises in one cycle.
	steepestRise = 0.5
	// Every boldEvery-th test of a rate is steep, whatever has been learned.
	boldEvery = 4
	// preciseCalls is how many calls measure a rate well enough to stand alone.
	preciseCalls = 16
	// leastRate is the slowest rate that is ever inferred, in calls a second.
	leastRate = 1.0 / 120
	// announcedShare is the part of an announced rate that is used when it turns out
	// to be enforced by the second. The rest covers jitter on the way.
	announcedShare = 0.985
	// timerSlack is how late a timer may fire without the pace losing anything.
	timerSlack = 5 * time.Millisecond

	// firstTest is how many calls a new ceiling stands before it is tested.
	firstTest = 12
	// longestUntested bounds that in time, for calls that are slow.
	longestUntested = 10 * time.Minute
	// leastTestStep is the least time that a raised ceiling is given to be refused.
	leastTestStep = 100 * time.Millisecond
)
