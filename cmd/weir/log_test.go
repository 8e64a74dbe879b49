package main

import (
	"bufio"
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/weir/weir/internal/ui"
)

func TestStalledLogDropsLinesAndSaysHowMany(t *testing.T) {
	reader, writer := io.Pipe()
	log := openLog(writer, ui.Logger)
	const lines = 3 * maxQueuedLog / 1000
	for range lines {
		log.Info(strings.Repeat("x", 1000))
	}
	read, dropped := 0, 0
	for scanner := bufio.NewScanner(reader); read+dropped < lines && scanner.Scan(); {
		if _, count, ok := strings.Cut(scanner.Text(), "(lines: "); ok {
			n, _ := strconv.Atoi(strings.TrimSuffix(count, ")")) // a zero fails the test
			dropped += n
		} else {
			read++
		}
	}
	if dropped == 0 || read+dropped != lines {
		t.Errorf("of %d lines, %d were read and %d said to be dropped", lines, read, dropped)
	}
}
