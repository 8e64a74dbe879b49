package infer

import "time"

// life is how long a limit is remembered that is neither hit nor waited for.
const life = 15 * time.Minute

// Telling a limit from chance. Evidence is the natural logarithm of a likelihood ratio.
const (
	// hitEvidence makes throttles a hit. Chance gives that much about once in 1,000 attempts.
	hitEvidence = 7.0
	// expectedEvidence is enough where there is another sign of a limit: weir was going
	// just past one, or the provider has asked for a wait.
	expectedEvidence = 4.5
	// standingEvidence is what the last hit must keep for its limit to stand, if chance turns out
	// to be more common than it seemed at the time.
	standingEvidence = 2.5
	// cleanRunEvidence is what it takes for a run with no throttle to overrule the share so far.
	cleanRunEvidence = 4.5
	// presumedClean is how many accepted attempts are added to those seen, so that a share of
	// very few is not taken too seriously.
	presumedClean = 8
	// leastShare is always put down to chance, so that one throttle alone is no limit, and
	// mostShare the most that ever is, so that a flood of them still shows one.
	leastShare, mostShare = 0.01, 0.65
	// noisyShare is the share of random refusals from which a gentle test proves nothing.
	noisyShare = 0.1
	// commonShare is the one from which many hits are chance, so that a limit must prove itself.
	commonShare = 0.2
	// hopelessShare is how common runs of throttles must stay for pacing to have done nothing.
	hopelessShare = 0.5
	// An attempt is a retest if a limit would accept it with less than retestOdds. Chance spares
	// about retestsSpared of them, or more. The latest retestMemory or so are counted.
	retestOdds, retestsSpared, retestMemory = 0.25, 0.5, 16
	// chanceMemory is about how many attempts the share of random refusals is measured on.
	chanceMemory = 200
	// chanceWatched is for how many attempts after a throttle a second one could matter.
	chanceWatched = 16
)

// Trust in a candidate, which each hit that bears it out raises by one.
const (
	// provenTrust is where a candidate stops being a guess.
	provenTrust = 2.0
	// mostTrust is where tests are as rare as they get.
	mostTrust = 7.0
	// keptTrust is the share that is left after a hit which another candidate accounts for.
	keptTrust = 0.75
	// incumbency keeps candidates that do about as well from taking turns.
	incumbency = 0.5
	// tokensFirst favours a limit on tokens. Under one, small calls fill the gaps that large
	// ones leave, so that the number of calls seems steady too.
	tokensFirst = 0.5
)

// Tests of a limit. Each one that finds it unchanged costs a throttle.
const (
	// A limit stands for firstCycle calls at a trust of one, and for about twice as many at each
	// further step, up to longestCycle.
	firstCycle, longestCycle = 4, 300
	// A ceiling also stands for no longer than firstStand, times four for each step of trust.
	// No limit stands for longer than longestStand.
	firstStand, longestStand = 250 * time.Millisecond, 8 * time.Minute
	// A rate stands for no longer than firstRateStand, times two for each step of trust. That is
	// sooner than its cycle only under 30 calls a minute, where a cycle could outlast the job. A
	// rate that has just been proved then stands for 32 s, the longest wait of a usual backoff.
	firstRateStand = 8 * time.Second
	// After a hit, a rate rests for the time of restCalls. A gentle test gains that much on it in
	// one cycle, and the half call that the provider holds at a hit on average.
	restCalls, gentleSurplus = 0.5, 1.0
	// earlyProgress is the part of its cycle within which a hit is no test of a rate.
	earlyProgress = 0.25
	// testGrowth is the factor by which a test goes further at each step.
	testGrowth = 1.5
	// A step lasts for at least leastStep, and for roundTripsPerStep of the time that a refusal
	// takes, so that the last step's result is known.
	leastStep, roundTripsPerStep = 100 * time.Millisecond, 3
	// outgrown is by how many times a test exceeds a limit before that is dropped.
	outgrown = 8
)

// Measuring.
const (
	// rateSlack is by how many calls two measures of a rate can differ: at a hit, the provider
	// may hold anything less than a call.
	rateSlack = 2.0
	// ceilingSlack is the share by which a count can be off, as attempts overtake each other.
	ceilingSlack = 0.02
	// estimateError is the factor by which two calls of one size may differ in their estimates.
	estimateError = 1.1
	// A provider that took no more than shallowOpening calls before the first hit saves nothing up.
	shallowOpening = 2
	// announcedShare is the part of an announced rate that is used when it turns out to be
	// enforced by the second. The rest covers jitter on the way.
	announcedShare = 0.985
	// announcedStand is for how long that stands before its first test.
	announcedStand = 8 * time.Second
	// timerSlack is how late a timer may fire without the pace losing anything.
	timerSlack = 5 * time.Millisecond
	// longestRoundTrip bounds the time that a refusal is expected to take.
	longestRoundTrip = time.Second
)

// Droughts and hints.
const (
	// A drought is long once it has lasted for longDrought, and for the time of longDroughtCalls
	// at the last minute's pace. A bucket's lasts for one call, or a few if that is a large one.
	longDrought, longDroughtCalls = 2 * time.Second, 4
	// A rate that has not been proved may hold everything up for leastIdle, or for longestGuessIdle
	// once a drought has been seen. Those are the first two waits of the SDKs' own backoff.
	leastIdle, longestGuessIdle = 500 * time.Millisecond, time.Second
	// longestRest is the longest stop between the attempts of a drought.
	longestRest = 10 * time.Second
	// RoundedHint is what any short wait becomes in a header of whole seconds.
	RoundedHint = time.Second
	// longestCapHint is the longest hint that a cap, or a limit by the second, would give.
	longestCapHint = 5 * time.Second
)
