package main

import (
	"os/exec"
	"time"
)

// start measures weir run around a command that does nothing.
func (b *bench) start() {
	program, err := exec.LookPath("true")
	b.Check(err)
	pattern := b.command("", "run", "--", program)
	var alone, fresh, behind []float64
	for range b.rounds {
		again := exec.Command(pattern.Path, pattern.Args[1:]...)
		again.Env = pattern.Env
		alone = append(alone, b.elapsed(exec.Command(program)))
		fresh = append(fresh, b.elapsed(b.command("", "run", "--", program)))
		behind = append(behind, b.elapsed(again))
	}
	b.row("true\t%s\t", nanoseconds(median(alone)))
	b.row("weir run -- true\t%s\t%s", nanoseconds(median(behind)), b.judge("weir run -- true", median(behind)/1e6, 25, " ms"))
	b.row("the same, with no state yet\t%s\t%s", nanoseconds(median(fresh)), b.judge("the first weir run -- true", median(fresh)/1e6, 25, " ms"))

	resident := b.idleMemory() / 1e6
	b.row("resident when idle\t%.1f MB\t%s", resident, b.judge("weir run's resident memory", resident, 20, " MB"))
}

func (b *bench) elapsed(cmd *exec.Cmd) float64 {
	b.Check(b.ctx.Err())
	start := time.Now()
	if out, err := cmd.CombinedOutput(); err != nil {
		b.Fatalf("%s: %w\n%s", cmd, err, out)
	}
	return float64(time.Since(start))
}

// idleMemory returns what weir run keeps resident while its command waits.
func (b *bench) idleMemory() float64 {
	program, err := exec.LookPath("cat")
	b.Check(err)
	cmd := b.command("", "run", "--", program)
	input, err := cmd.StdinPipe()
	b.Check(err)
	b.Check(cmd.Start())
	time.Sleep(3 * time.Second) // for its background work to have run
	resident := b.memory(cmd.Process.Pid, "VmRSS")
	b.Check(input.Close())
	b.Check(cmd.Wait())
	return resident
}
