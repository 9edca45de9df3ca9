// Bench runs the same work against Limpet and Mosquitto, in turns, and prints
// the medians and their ratios as a Markdown table.
//
// Limpet runs with its default durability. Mosquitto has persistence on, which
// saves every half hour and at exit. Both have their queue limits lifted and
// are told to keep 512 messages in flight per subscriber.
//
// To measure a board, copy both programs to it and run one with the other:
//
//	make bin/limpet-linux-arm64 bin/limpet-bench-linux-arm64
//	sudo ./limpet-bench-linux-arm64 -limpet ./limpet-linux-arm64 -scale 0.1
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/firmware-tests/bench/internal/load"
)

const defaultRepeats = 3

type options struct {
	workloads []workload
	brokers   []string
	repeats   int // 0: the default for each workload
	scale     float64
	settle    time.Duration
	procs     int
	bits32    bool
	binary    string
	dir       string
	chart     string
}

func main() {
	o, err := parseFlags(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags(args []string, usage io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(usage)
	rows := flags.String("rows", "", "comma-separated `names` of the work to run, where * is a wildcard (default: all)")
	only := flags.String("only", "", "run just one `broker`: limpet or mosquitto")
	flags.IntVar(&o.repeats, "repeats", 0, "turns per broker (default: 3, and 1 for long work)")
	flags.Float64Var(&o.scale, "scale", 1, "multiplies every duration and size; the goals are meant for 1")
	flags.DurationVar(&o.settle, "settle", 2*time.Second, "how long a broker rests before its memory or writes are read")
	flags.IntVar(&o.procs, "procs", 0, "GOMAXPROCS for Limpet")
	flags.BoolVar(&o.bits32, "32bit", false, "build Limpet for GOARCH=386 and measure that; on ARM, give -limpet an armv7 binary")
	flags.StringVar(&o.binary, "limpet", "", "the `binary` to measure (default: build it)")
	flags.StringVar(&o.dir, "dir", "/var/tmp", "`directory` for the brokers' data, on the disk to measure")
	flags.StringVar(&o.chart, "svg", "", "also draw the ratios in this `file`")
	flags.Usage = func() {
		fmt.Fprintln(usage, "Measures Limpet against Mosquitto. Options:")
		flags.PrintDefaults()
		fmt.Fprintln(usage, "\nNames for -rows:")
		for _, w := range workloads {
			fmt.Fprintf(usage, "  %-19s %s\n", w.name, w.title)
		}
	}
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected %q: name the work with -rows", flags.Arg(0))
	}
	if !(o.scale > 0 && o.scale <= 10) || o.repeats < 0 {
		return o, errors.New("-scale must be above 0 and at most 10, and -repeats positive")
	}
	o.brokers = []string{mosquitto, limpet}
	if *only != "" {
		if !slices.Contains(o.brokers, *only) {
			return o, fmt.Errorf("-only takes limpet or mosquitto, not %q", *only)
		}
		o.brokers = []string{*only}
	}
	o.workloads, err = selectWorkloads(*rows)
	return o, err
}

func selectWorkloads(names string) ([]workload, error) {
	if names == "" {
		return workloads, nil
	}
	chosen := map[string]bool{}
	for pattern := range strings.SplitSeq(names, ",") {
		found := false
		for _, w := range workloads {
			if match, _ := filepath.Match(pattern, w.name); match {
				chosen[w.name], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("no work is called %q: -help lists the names", pattern)
		}
	}
	return slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return !chosen[w.name] }), nil
}

func run(o options) error {
	if err := prepareEnvironment(o); err != nil {
		return err
	}
	// Ctrl-C reaches the brokers too, so the trial under way fails and cleans up.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	measured := measure(ctx, o, os.Stderr)

	lines := tabulate(o.workloads, measured)
	fmt.Printf("%s\n\n", describeSetup(o))
	writeTable(os.Stdout, lines, measured.notes)
	if o.chart != "" {
		if err := os.WriteFile(o.chart, drawChart(lines), 0o644); err != nil {
			return err
		}
	}
	if measured.failed {
		return errors.New("some work failed")
	}
	return ctx.Err()
}

// prepareEnvironment passes options to the rig, and lets the brokers have as
// many open files as the system allows.
func prepareEnvironment(o options) error {
	dir, err := filepath.Abs(o.dir)
	if err != nil {
		return err
	}
	if _, err := os.Stat(dir); err != nil {
		return fmt.Errorf("-dir: %w", err)
	}
	if o.binary != "" {
		binary, err := filepath.Abs(o.binary)
		if err := errors.Join(err, os.Setenv("LIMPET_BINARY", binary)); err != nil {
			return err
		}
	}
	return errors.Join(os.Setenv("TMPDIR", dir), raiseFileLimit())
}

func measure(ctx context.Context, o options, progress io.Writer) *results {
	load.Prepare()
	measured := &results{samples: map[sampleKey][]float64{}}
	for _, w := range o.workloads {
		brokers := slices.DeleteFunc(slices.Clone(o.brokers), func(name string) bool { return w.limpetOnly && name != limpet })
		for turn := range w.turns(o) {
			// A broker whose turn was skipped or failed gets no more.
			brokers = slices.DeleteFunc(brokers, func(name string) bool {
				if ctx.Err() != nil {
					return true
				}
				t := &trial{options: o, work: w.name, broker: name, results: measured, progress: progress}
				return !t.run(turn, w.run)
			})
		}
	}
	return measured
}
